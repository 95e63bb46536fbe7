# The wheel carries every shared library but the C and C++ runtimes. They are in libexec/, because
# `pip install --target` drops lib/.

# DT_RPATH, unlike DT_RUNPATH, also holds for the libraries that those libraries need.
foreach(program msconv msverify)
  set_target_properties(${program} PROPERTIES INSTALL_RPATH "$ORIGIN/../libexec/msverify")
  target_link_options(${program} PRIVATE -Wl,--disable-new-dtags)
endforeach()

# It is opened at the first matrix product, so no program names it.
find_file(OPENBLAS_SHARED_LIBRARY libopenblas.so.0 HINTS ${openblas_LIBDIR} ${openblas_LIBRARY_DIRS} REQUIRED)
install(CODE "set(openblas \"${OPENBLAS_SHARED_LIBRARY}\")")
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:msconv>" "$<TARGET_FILE:msverify>" LIBRARIES "${openblas}"
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so")
  set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/libexec/msverify")
  file(MAKE_DIRECTORY "${folder}")
  # A wheel cannot hold links, so each file takes the name that it is loaded by.
  foreach(library IN LISTS libraries openblas)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${folder}/${name}")
  endforeach()
]])

install_licences(libbz2-1.0 libgfortran5 libopenblas-dev libsleef-dev libssl3 libtbb-dev libzip-dev zlib1g)
