# Other builds do not compile these sources, but list them for clang-tidy. scripts/fuzz builds and runs the fuzzer.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL mutate.cpp targets.cpp)
target_link_libraries(fuzz_targets PUBLIC convert)
if(NOT MSVERIFY_FUZZ)
  return()
endif()

# Of libverify, only the readers.
set(readers dumps/cann dumps/dump dumps/indexed dumps/layouts dumps/mindspore dumps/records
  golden/case_index golden/golden_file golden/hdf5 golden/seal)
list(TRANSFORM readers REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/libverify/\\1.cpp")
add_executable(fuzzer ${readers})
target_include_directories(fuzzer SYSTEM PRIVATE "${HDF5_INCLUDE_DIR}")
target_compile_definitions(fuzzer PRIVATE "MSVERIFY_VERSION=\"${PROJECT_VERSION}\"")
target_link_libraries(fuzzer PRIVATE fuzz_targets "${HDF5_ARCHIVE}" "${SZIP_ARCHIVE}" "${AEC_ARCHIVE}" "${ZLIB_LIBRARY}")
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
# Coverage of the mutator would only mislead the search.
target_compile_options(fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
