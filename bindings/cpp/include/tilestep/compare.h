#pragma once

#include <cstdint>
#include <string>

#include "ir/base/error.h"
#include "ir/numerics/tensor.h"

namespace tilestep {

/// An element agrees if |actual - expected| <= absolute + relative * |expected|. NaN agrees only with NaN, and an
/// infinity only with itself.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// How a tensor differs from the expected one. The figures are those of the element that is furthest out of tolerance,
/// or the nearest to being so.
struct Difference {
  std::int64_t mismatches = 0;  ///< The elements that are out of tolerance.
  std::int64_t elements = 0;
  Ints index;
  double actual = 0;
  double expected = 0;
  double absolute = 0;
  double relative = 0;
  double ulps = 0;  ///< In steps between neighbouring numbers of the actual tensor's dtype.
  /// The largest absolute error of any element, as a share of the largest expected magnitude.
  double normwise = 0;
};

/// Throws unless the shapes are equal. The dtypes may differ.
Difference compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

/// "2 of 64 elements differ; at [1,3], 0.5 should be 0.25 (absolute error 0.25, relative 1, 8.39e+06 ULP)".
std::string toString(const Difference& difference);

/// For a result that took a few roundings, and sums of up to `terms` terms in any order. Integers must be exact.
/// Outliers and masks among the elements do not widen it.
Tolerance defaultTolerance(const Tensor& expected, std::int64_t terms = 1);

/// The emulator and the interpreter gave different numbers.
class Disagreement : public Error {
 public:
  using Error::Error;
};

}  // namespace tilestep
