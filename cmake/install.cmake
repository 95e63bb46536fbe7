# One layout serves `cmake --install`, the .deb and the wheel. The folders are fixed, because msverify finds its adapter
# from its own path.
include(CMakePackageConfigHelpers)

set(package_folder share/cmake/msverify)
install(TARGETS msconv msverify EXPORT msverify DESTINATION bin)
install(EXPORT msverify NAMESPACE msverify:: FILE msverifyTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(msverifyConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES cmake/msverifyConfig.cmake cmake/MsverifyGolden.cmake "${PROJECT_BINARY_DIR}/msverifyConfigVersion.cmake"
  DESTINATION ${package_folder})

install(DIRECTORY schemas/ DESTINATION share/msverify/schemas FILES_MATCHING PATTERN "*.schema.json"
  PATTERN profiles EXCLUDE PATTERN proto EXCLUDE)
install(PROGRAMS scripts/slurm/msverify-slurm DESTINATION share/msverify/slurm)
install(FILES README.md LICENSE DESTINATION share/doc/msverify)
install(DIRECTORY docs DESTINATION share/doc/msverify)

# The program itself writes the file as it is installed, so the file cannot be older than the program.
function(install_generated program kind path)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  set(file "${PROJECT_BINARY_DIR}/${name}.${kind}.txt")
  set(command ${CMAKE_CROSSCOMPILING_EMULATOR} "$<TARGET_FILE:${program}>" --generate ${kind})
  list(JOIN command "\" \"" command)
  install(CODE "execute_process(COMMAND \"${command}\" OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES "${file}" DESTINATION "${folder}" RENAME "${name}")
endfunction()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "Without CMAKE_CROSSCOMPILING_EMULATOR, man pages and shell completions are not installed.")
else()
  foreach(program msconv msverify)
    install_generated(${program} man share/man/man1/${program}.1)
    install_generated(${program} bash share/bash-completion/completions/${program})
    install_generated(${program} zsh share/zsh/site-functions/_${program})
    install_generated(${program} fish share/fish/vendor_completions.d/${program}.fish)
  endforeach()
endif()

# Copies the copyright files of Debian packages whose code we carry.
function(install_licences)
  foreach(package IN LISTS ARGN)
    file(REAL_PATH "${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright" file)
    install(FILES "${file}" DESTINATION share/doc/msverify/licences RENAME ${package}.txt OPTIONAL)
  endforeach()
endfunction()

install_licences(libaec-dev libcli11-dev libfmt-dev libhdf5-dev libhwy-dev libonnx-dev libprotobuf-dev librandom123-dev
  libxxhash-dev nlohmann-json3-dev)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/deb.cmake)
endif()
