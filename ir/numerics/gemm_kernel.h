#pragma once

#include "ir/numerics/gemm.h"

// gemm_kernel.cc is built once for each instruction set, into the namespace of that name.

namespace tilestep::baseline {
void gemm(GemmShape shape, const float* lhs, const float* rhs, float* result);
void gemm(GemmShape shape, const double* lhs, const double* rhs, double* result);
}  // namespace tilestep::baseline

namespace tilestep::avx2 {
void gemm(GemmShape shape, const float* lhs, const float* rhs, float* result);
void gemm(GemmShape shape, const double* lhs, const double* rhs, double* result);
}  // namespace tilestep::avx2
