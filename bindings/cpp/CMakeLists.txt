tilestep_layer(tilestep)
tilestep_hot_sources(check/compare.cc check/estimate.cc check/findings.cc check/tolerances.cc check/*_slack.cc)
target_include_directories(tilestep PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tilestep PUBLIC tilestep_emu tilestep_interp tilestep_traces tilestep_ir)

if(NOT SKBUILD)
  add_subdirectory(package)
endif()
