find_package(nlohmann_json REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

component_sources(sources tests)
embed_files("${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp" "${PROJECT_SOURCE_DIR}/schemas/profiles" "*.json")
add_component(convert ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
target_link_libraries(convert PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip)

add_component_tests(convert_tests SOURCES ${tests} LIBRARIES convert)
