find_package(nlohmann_json REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

# Static, because loading the shared library would slow the start of every command.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
find_file(ONNX_SCHEMA onnx/onnx.proto REQUIRED)

# The classes for ONNX's schema and for ours: include "proto/NAME.pb.h". They are not ours to warn about or to lint.
file(GLOB schemas CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/schemas/proto/*.proto")
set(generated "${PROJECT_BINARY_DIR}/generated/proto")
file(MAKE_DIRECTORY "${generated}")
add_library(messages STATIC)
add_custom_target(message_headers)
foreach(schema IN LISTS schemas ONNX_SCHEMA)
  cmake_path(GET schema STEM stem)
  cmake_path(GET schema PARENT_PATH folder)
  add_custom_command(OUTPUT "${generated}/${stem}.pb.cc" "${generated}/${stem}.pb.h" DEPENDS "${schema}"
    COMMAND protobuf::protoc "--cpp_out=${generated}" "--proto_path=${folder}" "${schema}")
  target_sources(messages PRIVATE "${generated}/${stem}.pb.cc")
  target_sources(message_headers PRIVATE "${generated}/${stem}.pb.h")
endforeach()
add_dependencies(messages message_headers)
target_include_directories(messages SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/generated")
target_compile_options(messages PRIVATE -w $<$<CONFIG:Release>:-O1>)
target_link_libraries(messages PUBLIC protobuf::libprotobuf)

component_sources(sources tests)
embed_files("${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp" "${PROJECT_SOURCE_DIR}/schemas/profiles" "*.json")
add_component(convert ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
target_link_libraries(convert PUBLIC fmt::fmt messages PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip)
optimise_lightly(convert ops/composites ops/ge ops/layers ops/models ops/onnx formats/ge formats/mindir formats/onnx report)
precompile_headers(convert "${CMAKE_CURRENT_SOURCE_DIR}/ops/builder.h" "${CMAKE_CURRENT_SOURCE_DIR}/ops/op.h")

add_component_tests(convert_tests SOURCES ${tests} LIBRARIES convert)
