cmake_minimum_required(VERSION 3.25)
project(Tilestep VERSION 0.1.0 LANGUAGES CXX)

option(TILESTEP_PYTHON "Build the Python extension" ON)
option(TILESTEP_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TILESTEP_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

enable_testing()
add_subdirectory(ir)
add_subdirectory(interp)
add_subdirectory(traces)
add_subdirectory(emu)
add_subdirectory(bindings)

if(TILESTEP_TESTS)
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()
