# The body of a test that tilestep_add_test made.
cmake_minimum_required(VERSION 3.25)

if(DEFINED INPUTS)
  list(APPEND OPTIONS --inputs ${INPUTS})
endif()

if(NOT TIMING_ONLY)
  execute_process(COMMAND ${TILESTEP} check ${MODEL} ${OPTIONS} COMMAND_ERROR_IS_FATAL ANY)
  set(mode "")
else()
  set(mode --timing-only)
endif()
if(DEFINED AGAINST)
  execute_process(COMMAND ${TILESTEP} check ${MODEL} ${OPTIONS} --against ${AGAINST} COMMAND_ERROR_IS_FATAL ANY)
endif()

execute_process(COMMAND ${TILESTEP} run ${MODEL} ${OPTIONS} ${mode} --backend emu --json OUTPUT_VARIABLE figures
                COMMAND_ERROR_IS_FATAL ANY)
string(JSON cycles GET "${figures}" cycles)
string(JSON overlap GET "${figures}" overlap)
message(STATUS "${MODEL}: ${cycles} cycles, overlap ${overlap}")
if(DEFINED MAX_CYCLES AND cycles GREATER MAX_CYCLES)
  message(FATAL_ERROR "${cycles} cycles are over the budget of ${MAX_CYCLES}")
endif()
if(DEFINED MIN_OVERLAP AND overlap LESS MIN_OVERLAP)
  message(FATAL_ERROR "an overlap of ${overlap} is below the minimum of ${MIN_OVERLAP}")
endif()
