#include "ir/numerics/gemm.h"

#include <algorithm>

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

template <class T>
void multiplyWithEigen(GemmShape shape, const T* lhs, const T* rhs, T* result) {
#ifdef __x86_64__
  static const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (hasAvx2) {
    avx2::gemm(shape, lhs, rhs, result);
    return;
  }
#endif
  baseline::gemm(shape, lhs, rhs, result);
}

}  // namespace

void gemm(DType dtype, GemmShape shape, const void* lhs, const void* rhs, void* result) {
  // Below this size Eigen fuses some multiply-adds and not others, by the alignment of the result.
  constexpr std::int64_t smallestEigenSize = 20;
  visitNative(dtype, [&]<class T> {
    auto multiply = multiplyPlainly<T>;
    if constexpr (std::is_floating_point_v<T>) {
      if (shape.rows + shape.inner + shape.columns >= smallestEigenSize) multiply = multiplyWithEigen<T>;
    }
    multiply(shape, static_cast<const T*>(lhs), static_cast<const T*>(rhs), static_cast<T*>(result));
  });
}

}  // namespace tilestep
