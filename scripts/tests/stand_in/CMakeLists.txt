# A test double for AscendCL. It links nothing of the product and is never installed.
set(home "${PROJECT_BINARY_DIR}/tests/stand_in")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories("${PROJECT_SOURCE_DIR}")

add_library(stand_in_core SHARED state.cpp arrays.cpp arithmetic.cpp movement.cpp)
set_target_properties(stand_in_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${home}")
target_compile_options(stand_in_core PRIVATE $<$<CONFIG:Release>:-O1>)
foreach(part runtime model attribute compiler)
  add_library(stand_in_${part} OBJECT ${part}_api.cpp)
  target_compile_options(stand_in_${part} PRIVATE -O0)
endforeach()

function(add_stand_in_library layout name)
  list(TRANSFORM ARGN PREPEND stand_in_)
  add_library(${layout}_${name} MODULE)
  target_link_libraries(${layout}_${name} PRIVATE ${ARGN} stand_in_core)
  set_target_properties(${layout}_${name} PROPERTIES OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY "${home}/${layout}/lib64")
  add_dependencies(stand_in ${layout}_${name})
endfunction()

add_custom_target(stand_in)  # Builds them all.

add_stand_in_library(cann8 ascendcl runtime model attribute)
add_stand_in_library(cann8 acl_op_compiler compiler)

add_stand_in_library(cann9 acl_rt runtime)
add_stand_in_library(cann9 acl_mdl model)
add_stand_in_library(cann9 acl_op_executor attribute)
add_stand_in_library(cann9 acl_op_compiler compiler)

# Without the functions that the runner can do without.
add_stand_in_library(least ascendcl runtime model attribute compiler)
target_link_options(least_ascendcl PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/least.map")
