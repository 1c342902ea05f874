#include "ir/numerics/gemm.h"

#include <algorithm>
#include <memory>

#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

template <class T>
void multiplyPlainly(GemmShape shape, const GemmStrides& strides, const T* lhs, const T* rhs, T* result) {
  for (std::int64_t row = 0; row < shape.rows; ++row, result += strides.result) {
    std::fill_n(result, shape.columns, T{0});
    for (std::int64_t k = 0; k < shape.inner; ++k) {
      const T factor = lhs[row * strides.lhs + k];
      const T* const right = rhs + (strides.rhsRows != nullptr ? strides.rhsRows[k] : k * strides.rhs);
      for (std::int64_t column = 0; column < shape.columns; ++column) {
        result[column] = scalar::add(result[column], scalar::multiply(factor, right[column]));
      }
    }
  }
}

}  // namespace

void gemm(DType dtype, GemmShape shape, const GemmStrides& strides, const void* lhs, const void* rhs, void* result,
          Lookahead* lookahead) {
  Lookahead none;
  Lookahead& ahead = lookahead != nullptr ? *lookahead : none;
  const GemmKernels& kernels = hostKernels().gemm;
  thread_local const auto scratch = std::make_unique<GemmScratch>();
  visitNative(dtype, [&]<class T> {
    const auto* left = static_cast<const T*>(lhs);
    const auto* right = static_cast<const T*>(rhs);
    auto* to = static_cast<T*>(result);
    if (shape.inner > 0 && shape.rows > 0) {
      if constexpr (std::is_same_v<T, float>) return kernels.float32(shape, strides, left, right, to, *scratch, ahead);
      if constexpr (std::is_same_v<T, double>) return kernels.float64(shape, strides, left, right, to, *scratch, ahead);
    }
    multiplyPlainly(shape, strides, left, right, to);
  });
}

}  // namespace tilestep
