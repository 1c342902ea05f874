tilestep_layer(tilestep_interp)
tilestep_hot_sources(*_kernels.cc)
target_link_libraries(tilestep_interp PUBLIC tilestep_ir)
