cmake_minimum_required(VERSION 3.25)
project(msverify VERSION 0.1.0 LANGUAGES C CXX)

option(MSVERIFY_TESTS "Build the tests" OFF)
option(MSVERIFY_WERROR "Treat compiler warnings as errors" OFF)
option(MSVERIFY_SANITIZE "Build with ASan and UBSan" OFF)

include(cmake/settings.cmake)
include(cmake/components.cmake)

find_package(fmt REQUIRED)
find_package(TBB REQUIRED)
find_package(PkgConfig REQUIRED)
if(MSVERIFY_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

add_subdirectory(libconvert)
add_subdirectory(libref)
add_subdirectory(libverify)
add_subdirectory(apps)
