# A project's own SystemC module, collective algorithm and schedule for an installed Tilestep. See docs/platform.md.
cmake_minimum_required(VERSION 3.25)
project(Platform LANGUAGES CXX)

find_package(Tilestep REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

add_library(banked_dram MODULE banked_dram.cc)
target_link_libraries(banked_dram PRIVATE Tilestep::platform)
add_library(strategies MODULE strategies.cc)
target_link_libraries(strategies PRIVATE Tilestep::platform)

enable_testing()
add_test(NAME rows COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/rows.py $<TARGET_FILE:banked_dram>)
add_test(NAME quartering COMMAND Python::Interpreter -m tilestep --modules $<TARGET_FILE:strategies> traffic all-reduce
                                 --set collective.algorithm=quartering --set exchange.schedule=longest-first)
