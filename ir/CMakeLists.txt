tilestep_layer(tilestep_ir)
tilestep_hot_sources(numerics/*.cc)
target_link_libraries(tilestep_ir PRIVATE Eigen3::Eigen)
tilestep_add_proto(tilestep_ir core/program.proto)

# ONNX's schema under a private package name, so that it can share a process with any other copy of ONNX.
tilestep_python_package_dir(onnx onnx_dir)
file(READ ${onnx_dir}/onnx-ml.proto schema)
string(REPLACE "package onnx;" "package tilestep_onnx;" schema "${schema}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/tilestep_onnx.proto.in "${schema}")
file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/tilestep_onnx.proto.in ${CMAKE_CURRENT_BINARY_DIR}/tilestep_onnx.proto
     ONLY_IF_DIFFERENT)
tilestep_add_proto(tilestep_ir ${CMAKE_CURRENT_BINARY_DIR}/tilestep_onnx.proto)

# Another build of the kernels that use Eigen's vectors. Renaming Eigen's namespace keeps the linker from mixing the builds.
function(tilestep_kernels_for isa)
  add_library(tilestep_kernels_${isa} OBJECT numerics/function_kernel.cc numerics/gemm_kernel.cc)
  target_include_directories(tilestep_kernels_${isa} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(tilestep_kernels_${isa} PRIVATE ${ARGN})
  target_compile_definitions(tilestep_kernels_${isa} PRIVATE Eigen=Eigen_${isa} TILESTEP_ISA=${isa})
  target_link_libraries(tilestep_kernels_${isa} PRIVATE Eigen3::Eigen)
  target_sources(tilestep_ir PRIVATE $<TARGET_OBJECTS:tilestep_kernels_${isa}>)
endfunction()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tilestep_kernels_for(avx2 -mavx2 -mfma)
  tilestep_kernels_for(avx512 -mavx512f -mavx512dq -mfma)
endif()
