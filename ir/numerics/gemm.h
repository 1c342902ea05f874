#pragma once

#include <cstdint>

#include "ir/numerics/dtype.h"

namespace tilestep {

struct GemmShape {
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t columns;
};

/// result = lhs x rhs, for dense row-major matrices of a native dtype. The order of summation depends only on the
/// shape and on the host's instruction set.
void gemm(DType dtype, GemmShape shape, const void* lhs, const void* rhs, void* result);

}  // namespace tilestep
