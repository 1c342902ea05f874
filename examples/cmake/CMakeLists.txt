# A project that keeps a model's numbers and cycles under test, with an installed Tilestep. See docs/cpp.md.
cmake_minimum_required(VERSION 3.25)
project(TilestepExample LANGUAGES CXX)

find_package(Tilestep REQUIRED)
find_package(GTest REQUIRED)
enable_testing()

# Operators of the project's own, for its C++ test and, as a shared library, for Python and the command line.
add_library(operators OBJECT operators.cc)
set_target_properties(operators PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(operators PUBLIC Tilestep::tilestep)
add_library(my_operators MODULE)
target_link_libraries(my_operators PRIVATE operators)

add_executable(layer_test layer_test.cc)
target_link_libraries(layer_test PRIVATE GTest::gtest_main GTest::gmock operators Tilestep::tilestep)
add_test(NAME values COMMAND layer_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

set(machine --tiles 16 --dim rows=256 --batches 16)
tilestep_add_test(NAME budget MODEL layer.onnx MAX_CYCLES 1000000 MAX_TILE_BYTES 65536 RTOL 1e-5 ATOL 1e-6
                  OPTIONS ${machine})
tilestep_add_test(NAME overlap MODEL layer.onnx MIN_OVERLAP 0.5 TIMING_ONLY
                  OPTIONS ${machine} --io-tiles 4 --strategy overlap-inner-loop)

add_test(NAME own_operators WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${TILESTEP_COMMAND} --operators $<TARGET_FILE:my_operators> check operators.onnx --tiles 16)

# A budget that cannot be met fails its test.
tilestep_add_test(NAME impossible_budget MODEL layer.onnx MAX_CYCLES 10 TIMING_ONLY OPTIONS ${machine})
set_tests_properties(impossible_budget PROPERTIES PASS_REGULAR_EXPRESSION "over the budget of 10")
tilestep_add_test(NAME impossible_memory MODEL layer.onnx MAX_TILE_BYTES 100 TIMING_ONLY OPTIONS ${machine})
set_tests_properties(impossible_memory PROPERTIES PASS_REGULAR_EXPRESSION "over the budget of 100")
