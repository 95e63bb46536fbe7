find_package(CLI11 REQUIRED)

file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_component(app_common ${common_sources})
target_link_libraries(app_common PRIVATE convert CLI11::CLI11)
set_source_files_properties(common/command.cpp PROPERTIES COMPILE_DEFINITIONS "MSVERIFY_VERSION=\"${PROJECT_VERSION}\"")

# Every source in the program's folder is linked in, and a subcommand registers itself.
function(add_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE app_common ${ARGN})
  precompile_headers(${name} "${PROJECT_SOURCE_DIR}/libconvert/load.h")
endfunction()

optimise_lightly(common msconv msverify)
add_program(msconv convert TBB::tbb)
add_program(msverify verify TBB::tbb)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/emulated-msverify"
    CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:msverify>' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()

# msverify finds the Python adapter from its own path, so the build tree is laid out as an installation is.
file(GLOB_RECURSE adapter CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/scripts" "${PROJECT_SOURCE_DIR}/scripts/adapter/*.py")
foreach(file IN LISTS adapter)
  set(source "${PROJECT_SOURCE_DIR}/scripts/${file}")
  set(copy "${PROJECT_BINARY_DIR}/share/msverify/${file}")
  add_custom_command(OUTPUT "${copy}" DEPENDS "${source}" COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${copy}")
  target_sources(msverify PRIVATE "${copy}")
  cmake_path(GET file PARENT_PATH folder)
  install(FILES "${source}" DESTINATION "share/msverify/${folder}")
endforeach()

if(MSVERIFY_TESTS)
  find_package(nlohmann_json REQUIRED)
  find_package(valijson REQUIRED)
  file(GLOB tests CONFIGURE_DEPENDS testing/*.cpp tests/*.cpp)
  add_component_tests(app_tests SOURCES ${tests} LIBRARIES convert valijson nlohmann_json::nlohmann_json)
  add_dependencies(app_tests msconv)
endif()
