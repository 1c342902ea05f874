#pragma once

#include <cstdint>

#include "ir/numerics/dtype.h"
#include "ir/numerics/lookahead.h"

namespace tilestep {

struct GemmShape {
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t columns;
};

/// Elements from one row to the next, for a product of some columns of wider matrices.
struct GemmStrides {
  std::int64_t lhs;
  std::int64_t rhs;
  std::int64_t result;
  /// If set, where each row of the right operand starts. Rows may overlap, as the taps of a convolution do.
  const std::int64_t* rhsRows = nullptr;
};

/// Floating-point terms are summed in order, in runs of this length, whose sums are then added in order.
constexpr std::int64_t gemmRunLength = 256;

/// result = lhs x rhs, for row-major matrices of a native dtype. An element depends only on its own row and
/// column, and on whether the host fuses a multiplication with an addition. A `lookahead` is cached meanwhile.
void gemm(DType dtype, GemmShape shape, const GemmStrides& strides, const void* lhs, const void* rhs, void* result,
          Lookahead* lookahead = nullptr);

}  // namespace tilestep
