#pragma once

// How finely each dtype resolves, and comparisons with a bound for each element.

#include <optional>

#include "tilestep/compare.h"

namespace tilestep {

/// An element may be off by this many times its slack, which is the root of the squares of the most that each of its
/// roundings can do. That is about seven standard deviations.
constexpr double margin = 4;

/// The distance from 1 to the next larger number of a float dtype; 0 for any other.
double epsilonOf(DType dtype);

/// Of two dtypes, the one with the larger epsilon.
DType coarser(DType lhs, DType rhs);

/// The distance between the neighbouring numbers of `dtype` around `value`.
double spacingAt(DType dtype, double value);

/// The ends of a float dtype's normal range. The second is for types that have infinities.
double smallestNormalOf(DType dtype);
double largestOf(DType dtype);

/// The most that a rounding to `dtype` moves a tiny number. Many processors flush subnormals to zero, but none does so
/// for float16.
double underflowErrorOf(DType dtype);

/// The largest finite magnitude, or 0 if there is none.
double largestMagnitude(std::span<const double> values);

struct BoundedComparison {
  Difference difference;
  double bound = 0;            ///< Of the element that `difference` describes.
  std::int64_t unbounded = 0;  ///< The elements that could have had any value.
};

/// Each element may be off by `margin` times its slack; without one, by nothing. An infinity agrees with a number
/// that is within its bound of overflowing `dtype`.
BoundedComparison compareWithin(const Tensor& actual, const Tensor& expected, const std::optional<Tensor>& slack,
                                DType dtype);

}  // namespace tilestep
