find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Static, because the shared library and all that it needs would add 11 ms to the start of every command.
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_ARCHIVE libhdf5.a PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(SZIP_ARCHIVE libsz.a REQUIRED)
find_library(AEC_ARCHIVE libaec.a REQUIRED)
find_library(ZLIB_LIBRARY z REQUIRED)

component_sources(sources tests)
add_component(verify ${sources})
target_include_directories(verify SYSTEM PRIVATE "${RANDOM123_INCLUDE_DIR}")
target_link_libraries(verify PUBLIC convert ref PRIVATE ref_vector TBB::tbb ${CMAKE_DL_LIBS})
set_source_files_properties(judge/differences.cpp judge/glance.cpp judge/comparison.cpp judge/sharpness.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(dumps/metrics.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(precision/measures.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(judge/error_survey.cpp PROPERTIES COMPILE_OPTIONS -O2)
# These loops fill every input element, so they are optimised in every kind of build.
set_source_files_properties(inputs/draw.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(verify PRIVATE "${HDF5_ARCHIVE}" "${SZIP_ARCHIVE}" "${AEC_ARCHIVE}" "${ZLIB_LIBRARY}" ${CMAKE_DL_LIBS})
set_source_files_properties(golden/hdf5.cpp PROPERTIES COMPILE_OPTIONS "-isystem${HDF5_INCLUDE_DIR}")
set_source_files_properties(golden/golden_file.cpp PROPERTIES COMPILE_DEFINITIONS "MSVERIFY_VERSION=\"${PROJECT_VERSION}\"")
optimise_lightly(calibrate dumps/matching golden reduce sweep report runners suite versions)
precompile_headers(verify "${PROJECT_SOURCE_DIR}/libconvert/load.h")

add_component_tests(verify_tests SOURCES ${tests} LIBRARIES verify TBB::tbb)
