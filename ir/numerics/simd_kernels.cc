#include "ir/numerics/simd_kernels.h"

namespace tilestep {

std::vector<SimdKernels> runnableKernels() {
  std::vector<SimdKernels> all{{baseline::gemmKernels, baseline::functionKernels}};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    all.push_back({avx2::gemmKernels, avx2::functionKernels});
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    all.push_back({avx512::gemmKernels, avx512::functionKernels});
  }
#endif
  return all;
}

const SimdKernels& hostKernels() {
  static const SimdKernels widest = runnableKernels().back();
  return widest;
}

}  // namespace tilestep
