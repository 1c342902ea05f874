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

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # A second build of the Eigen kernel, for AVX2. Renaming the namespace keeps the linker from mixing the two.
  add_library(tilestep_gemm_avx2 OBJECT numerics/gemm_kernel.cc)
  target_include_directories(tilestep_gemm_avx2 PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(tilestep_gemm_avx2 PRIVATE -mavx2 -mfma)
  target_compile_definitions(tilestep_gemm_avx2 PRIVATE Eigen=EigenAvx2 TILESTEP_ISA=avx2)
  target_link_libraries(tilestep_gemm_avx2 PRIVATE Eigen3::Eigen)
  target_sources(tilestep_ir PRIVATE $<TARGET_OBJECTS:tilestep_gemm_avx2>)
endif()
