#include "ir/numerics/simd_kernels.h"

namespace tilestep {

const SimdKernels& hostKernels() {
  static const SimdKernels kernels = []() -> SimdKernels {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
      return {avx512::gemmKernels, avx512::functionKernels};
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      return {avx2::gemmKernels, avx2::functionKernels};
    }
#endif
    return {baseline::gemmKernels, baseline::functionKernels};
  }();
  return kernels;
}

}  // namespace tilestep
