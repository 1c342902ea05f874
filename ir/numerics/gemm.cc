#include "ir/numerics/gemm.h"

#include <algorithm>
#include <memory>

#include "ir/numerics/gemm_kernel.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"

namespace tilestep {
namespace {

template <class T>
void multiplyPlainly(GemmShape shape, const T* lhs, const T* rhs, T* result) {
  std::fill_n(result, shape.rows * shape.columns, T{0});
  for (std::int64_t row = 0; row < shape.rows; ++row, result += shape.columns) {
    for (std::int64_t k = 0; k < shape.inner; ++k) {
      const T factor = lhs[row * shape.inner + k];
      for (std::int64_t column = 0; column < shape.columns; ++column) {
        result[column] = scalar::add(result[column], scalar::multiply(factor, rhs[k * shape.columns + column]));
      }
    }
  }
}

const GemmKernels& hostKernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return avx512::gemmKernels;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return avx2::gemmKernels;
#endif
  return baseline::gemmKernels;
}

}  // namespace

void gemm(DType dtype, GemmShape shape, const void* lhs, const void* rhs, void* result) {
  static const GemmKernels& kernels = hostKernels();
  thread_local const auto scratch = std::make_unique<GemmScratch>();
  visitNative(dtype, [&]<class T> {
    const auto* left = static_cast<const T*>(lhs);
    const auto* right = static_cast<const T*>(rhs);
    auto* to = static_cast<T*>(result);
    if (shape.inner > 0) {
      if constexpr (std::is_same_v<T, float>) return kernels.float32(shape, left, right, to, *scratch);
      if constexpr (std::is_same_v<T, double>) return kernels.float64(shape, left, right, to, *scratch);
    }
    multiplyPlainly(shape, left, right, to);
  });
}

}  // namespace tilestep
