find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

component_sources(sources tests)
add_component(verify ${sources})
target_include_directories(verify SYSTEM PRIVATE "${RANDOM123_INCLUDE_DIR}")
target_link_libraries(verify PUBLIC convert ref PRIVATE ref_vector TBB::tbb ${CMAKE_DL_LIBS})
set_source_files_properties(judge/differences.cpp judge/comparison.cpp judge/sharpness.cpp PROPERTIES COMPILE_OPTIONS -O2)
# These loops fill every input element, so they are optimised in every kind of build.
set_source_files_properties(inputs/draw.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_component_tests(verify_tests SOURCES ${tests} LIBRARIES verify TBB::tbb)
