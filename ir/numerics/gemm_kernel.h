#pragma once

#include <cstddef>

#include "ir/numerics/gemm.h"

namespace tilestep {

/// Holds a block of the right operand, which should stay in the second-level cache.
struct alignas(64) GemmScratch {
  std::byte bytes[256 * 1024];
};

/// Products with at least one term in each sum.
struct GemmKernels {
  void (*float32)(GemmShape shape, const float* lhs, const float* rhs, float* result, GemmScratch& scratch);
  void (*float64)(GemmShape shape, const double* lhs, const double* rhs, double* result, GemmScratch& scratch);
};

// gemm_kernel.cc is built once for each instruction set, into the namespace of that name.
namespace baseline {
extern const GemmKernels gemmKernels;
}
namespace avx2 {
extern const GemmKernels gemmKernels;
}
namespace avx512 {
extern const GemmKernels gemmKernels;
}

}  // namespace tilestep
