find_package(hwy REQUIRED)
pkg_check_modules(sleef REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(openblas REQUIRED openblas)

# For files that hold vector loops. SSE adds little over the scalar loops, and SVE vectors cannot be struct members.
# The fallback is one lane, not emulated vectors, because SLEEF has functions for that.
add_library(ref_vector INTERFACE)
target_link_libraries(ref_vector INTERFACE hwy::hwy)
target_compile_definitions(ref_vector INTERFACE HWY_BROKEN_EMU128=1
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

component_sources(sources tests)
add_component(ref ${sources})
target_link_libraries(ref PUBLIC convert PRIVATE ref_vector PkgConfig::sleef TBB::tbb ${CMAKE_DL_LIBS})
# OpenBLAS is opened at the first matrix product, so that other runs do not pay for loading it.
target_include_directories(ref SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})
target_compile_options(ref PRIVATE $<$<CONFIG:Dev>:-O1>)
# Their plain loops over tiles are worth vectorising.
set_source_files_properties(exec/storage.cpp kernels/matrix_product.cpp kernels/factor.cpp kernels/algorithms.cpp
  kernels/allowance.cpp kernels/movement.cpp ball/fold.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
precompile_headers(ref)

if(MSVERIFY_TESTS)
  pkg_check_modules(mpfr REQUIRED IMPORTED_TARGET mpfr)
  find_package(rapidcheck REQUIRED)
  add_component_tests(ref_tests SOURCES ${tests} LIBRARIES ref ref_vector TBB::tbb PkgConfig::mpfr rapidcheck)
endif()
