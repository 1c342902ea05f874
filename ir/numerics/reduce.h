#pragma once

#include "ir/base/op_kind.h"
#include "ir/numerics/tensor.h"

namespace tilestep {

/// A running sum of like terms drifts in proportion to its length, so a longer one is cut in halves.
constexpr std::int64_t longestRunningSum = 4096;

/// The scalar that a combiner leaves any other unchanged by.
Tensor identityOf(OpKind combiner, DType dtype);

/// Windows that slide along an axis, which is long enough for one.
struct AxisWindows {
  std::int64_t length;
  std::int64_t taps;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;

  std::int64_t positions() const { return (length - 1 - (taps - 1) * dilation) / stride + 1; }
};

/// Reduces [outer, length, inner] to [outer, positions, inner], in index order. The dtype is native.
void reduceWindows(OpKind combiner, DType dtype, const void* source, void* target, std::int64_t outer,
                   const AxisWindows& windows, std::int64_t inner);

/// The positions of a row's elements in stable sorted order, NaN being largest. The dtype is native.
void sortPositions(DType dtype, const void* row, std::int32_t* positions, std::int64_t count, bool descending);

}  // namespace tilestep
