#pragma once

// Where the default tolerances come from. docs/checking.md states them for users.

#include "tilestep/compare.h"

namespace tilestep {

/// The distance from 1 to the next larger number of a float dtype; 0 for any other.
double epsilonOf(DType dtype);

/// Of two dtypes, the one with the larger epsilon.
DType coarser(DType lhs, DType rhs);

/// The distance between the neighbouring numbers of `dtype` around `value`.
double spacingAt(DType dtype, double value);

/// The largest finite magnitude, or 0 if there is none.
double largestMagnitude(const Tensor& tensor);

/// Roundings add up like a random walk, so their variances add. This is that of `count` roundings to `dtype`.
double varianceOf(DType dtype, std::int64_t count = 1);

/// For a result of `dtype` that was computed from exact operands, with roundings of this total `variance` before its
/// last. `scale` is the largest magnitude among its elements and the terms of its sums.
Tolerance toleranceOfOp(DType dtype, double variance, double scale);

/// For the end of a whole program that rounds to `rounding`: half of the digits must agree.
Tolerance toleranceOfProgram(DType rounding, const Tensor& expected);

}  // namespace tilestep
