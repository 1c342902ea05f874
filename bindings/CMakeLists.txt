add_subdirectory(cpp)
if(TILESTEP_PYTHON)
  add_subdirectory(python)
endif()
