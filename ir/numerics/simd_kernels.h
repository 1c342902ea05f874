#pragma once

// The kernels that are written on Eigen's vectors. Their sources, *_kernel.cc, are built once for each instruction set,
// into the namespace of that name.

#include <cstddef>
#include <vector>

#include "ir/numerics/gemm.h"

#ifndef TILESTEP_ISA
#define TILESTEP_ISA baseline
#endif

/// Builds a plain function once for each width of vector; the loader picks the host's. Nothing is fused or reordered,
/// so all give the same bits.
#if defined(__x86_64__) && !defined(__clang__)
#define TILESTEP_FOR_EACH_VECTOR_WIDTH \
  [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define TILESTEP_FOR_EACH_VECTOR_WIDTH
#endif

namespace tilestep {

/// Holds a block of the right operand, which should stay in the second-level cache.
struct alignas(64) GemmScratch {
  std::byte bytes[288 * 1024];
};

/// Products with at least one term in each sum.
struct GemmKernels {
  void (*float32)(GemmShape, const GemmStrides&, const float* lhs, const float* rhs, float* result, GemmScratch&,
                  Lookahead&);
  void (*float64)(GemmShape, const GemmStrides&, const double* lhs, const double* rhs, double* result, GemmScratch&,
                  Lookahead&);
};

/// Each is worked out in float64 and rounded once, so it is within 0.51 units in the last place.
struct FunctionKernels {
  using Function = void (*)(const float* x, float* result, std::int64_t count);
  Function exp, sigmoid, tanh, erf;
};

namespace baseline {
extern const GemmKernels gemmKernels;
extern const FunctionKernels functionKernels;
}  // namespace baseline
namespace avx2 {
extern const GemmKernels gemmKernels;
extern const FunctionKernels functionKernels;
}  // namespace avx2
namespace avx512 {
extern const GemmKernels gemmKernels;
extern const FunctionKernels functionKernels;
}  // namespace avx512

struct SimdKernels {
  const GemmKernels& gemm;
  const FunctionKernels& functions;
};

/// Those that the host can run, with the widest last.
std::vector<SimdKernels> runnableKernels();
/// The widest.
const SimdKernels& hostKernels();

}  // namespace tilestep
