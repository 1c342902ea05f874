find_package(GTest QUIET)
if(TARGET GTest::gmock)
  set(GMock_FOUND TRUE)
endif()
tilestep_require(GTest_FOUND libgtest-dev GMock_FOUND libgmock-dev)

# One GoogleTest program for each folder that has *_test.cc files, with that folder's other sources as helpers.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM tests REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support})
target_compile_options(test_support PUBLIC ${TILESTEP_COMPILE_OPTIONS} -O0)
# gtest_main comes first because SystemC defines a main too.
target_link_libraries(test_support PUBLIC GTest::gtest_main GTest::gmock tilestep tilestep_platform protobuf::libprotobuf-lite)

# For the sample files that every release must open.
set_property(SOURCE emu/target_test.cc ir/core/serialize_test.cc PROPERTY COMPILE_DEFINITIONS
             TILESTEP_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(folder IN LISTS folders)
  string(REPLACE "/" "_" name ${folder}_test)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE GTest::gtest_main test_support)
  tilestep_precompile_headers(${name} <gmock/gmock.h>)
  # Users' modules run on SystemC's threads, whose switches of stack mislead AddressSanitizer.
  add_test(NAME ${folder} COMMAND ${name} --gtest_brief=1 --gtest_filter=$<IF:$<CONFIG:Sanitize>,-Platform.*,*>)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 1800)
endforeach()

add_subdirectory(fuzz)

if(TILESTEP_PYTHON)
  file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} python/*_test.py)
  list(TRANSFORM suites REPLACE "^(python/[^/]*).*" "\\1")
  list(REMOVE_DUPLICATES suites)
  foreach(suite IN LISTS suites)
    add_test(NAME ${suite} COMMAND ${Python_EXECUTABLE} -m pytest -q tests/${suite}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${suite} PROPERTIES TIMEOUT 1800 ENVIRONMENT
                         "PYTHONPATH=${PROJECT_SOURCE_DIR}/bindings/python;TILESTEP_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endif()
