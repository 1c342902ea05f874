tilestep_layer(tilestep)
tilestep_hot_sources(check/compare.cc check/estimate.cc check/findings.cc check/tolerances.cc check/*_slack.cc)
target_include_directories(tilestep PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tilestep PUBLIC tilestep_emu tilestep_interp tilestep_traces tilestep_ir)

# The headers of the other layers that the public ones need.
set(layer_headers
    ir/base/error.h ir/base/op_kind.h ir/numerics/dtype.h ir/numerics/shape.h ir/numerics/tensor.h ir/core/annotations.h
    ir/core/attributes.h ir/core/builder.h ir/core/custom_vertex.h ir/core/emit.h ir/core/program.h ir/core/run_options.h
    ir/onnx/model.h traces/memory_summary.h traces/profile.h traces/summary.h)

# A library of operators shares objects with the process that loads it, so both must have seen the same headers.
set(shared_headers ${layer_headers} bindings/cpp/include/tilestep/operators.h)
list(FILTER shared_headers EXCLUDE REGEX "run_options|onnx|traces")
set(digest "")
foreach(header IN LISTS shared_headers)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(SHA256 digest "${digest}${text}")
endforeach()
string(SUBSTRING ${digest} 0 12 digest)
set_property(SOURCE apply_op.cc PROPERTY COMPILE_DEFINITIONS TILESTEP_OPERATOR_INTERFACE="${PROJECT_VERSION}+${digest}")

if(NOT SKBUILD)
  add_subdirectory(package)
endif()
