# find_package(msverify) gives the programs msverify::msconv and msverify::msverify, and golden files as CTest tests.
include("${CMAKE_CURRENT_LIST_DIR}/msverifyTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/MsverifyGolden.cmake")
