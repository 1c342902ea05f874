# Gives the library Tilestep::tilestep and the function tilestep_add_test. docs/cpp.md describes both.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(Eigen3 NO_MODULE)
find_dependency(Protobuf)
include(${CMAKE_CURRENT_LIST_DIR}/TilestepTargets.cmake)

function(tilestep_add_test)
  set(numbers RTOL ATOL MAX_CYCLES MAX_TILE_BYTES MIN_OVERLAP)
  set(settings MODEL INPUTS AGAINST ${numbers})
  cmake_parse_arguments(PARSE_ARGV 0 test "TIMING_ONLY;ALLOW_NON_FINITE" "NAME;${settings}" "OPTIONS")
  if(NOT test_NAME AND test_UNPARSED_ARGUMENTS)
    list(POP_FRONT test_UNPARSED_ARGUMENTS test_NAME)
  endif()
  if(test_UNPARSED_ARGUMENTS OR test_KEYWORDS_MISSING_VALUES OR NOT test_NAME OR NOT test_MODEL)
    message(FATAL_ERROR "usage: tilestep_add_test(NAME name MODEL file [INPUTS file] [AGAINST file] [RTOL r] [ATOL a] "
                        "[ALLOW_NON_FINITE] [MAX_CYCLES n] [MAX_TILE_BYTES n] [MIN_OVERLAP share] [TIMING_ONLY] "
                        "[OPTIONS option...]), but it was given: ${ARGV}")
  endif()
  foreach(number IN LISTS numbers)
    if(DEFINED test_${number} AND NOT test_${number} MATCHES "^[0-9]*\\.?[0-9]+([eE][-+]?[0-9]+)?$")
      message(FATAL_ERROR "tilestep_add_test: ${number} must be a number, not '${test_${number}}'")
    endif()
  endforeach()
  if(test_TIMING_ONLY AND NOT DEFINED test_AGAINST AND (DEFINED test_RTOL OR DEFINED test_ATOL))
    message(FATAL_ERROR "tilestep_add_test: TIMING_ONLY compares no values, so it takes no RTOL or ATOL")
  endif()

  find_program(TILESTEP_COMMAND tilestep DOC "The tilestep command, for tilestep_add_test")
  if(NOT TILESTEP_COMMAND)
    message(FATAL_ERROR "tilestep_add_test needs the tilestep command: install the Python package, or set TILESTEP_COMMAND")
  endif()

  set(definitions -DTIMING_ONLY=${test_TIMING_ONLY} -DALLOW_NON_FINITE=${test_ALLOW_NON_FINITE})
  foreach(setting IN LISTS settings)
    if(DEFINED test_${setting})
      list(APPEND definitions "-D${setting}=${test_${setting}}")
    endif()
  endforeach()
  add_test(NAME ${test_NAME} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${CMAKE_COMMAND} ${definitions} "-DTILESTEP=${TILESTEP_COMMAND}" "-DOPTIONS=${test_OPTIONS}"
                   -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunModelTest.cmake)
endfunction()
