#include "bindings/cpp/check/tolerances.h"

#include <algorithm>
#include <cmath>

namespace tilestep {
namespace {

/// Good implementations of a function differ by a few units in the last place.
constexpr double margin = 4;
/// However long a sum is, an error beyond this share of the scale is not excused.
constexpr double largestShare = 0.05;

struct Precision {
  int fractionBits = 0;
  int minExponent = 0;  ///< Of a normal number.
};

Precision precisionOf(DType dtype) {
  switch (dtype) {
    case DType::Float64:
      return {52, -1022};
    case DType::Float32:
      return {23, -126};
    case DType::Float16:
      return {10, -14};
    case DType::BFloat16:
      return {7, -126};
    case DType::Float8E4M3FN:
      return {3, -6};
    case DType::Float8E4M3FNUZ:
      return {3, -7};
    case DType::Float8E5M2:
      return {2, -14};
    case DType::Float8E5M2FNUZ:
      return {2, -15};
    case DType::Float8E8M0FNU:
      return {0, -127};
    case DType::Float4E2M1FN:
      return {1, 0};
    default:
      return {};
  }
}

}  // namespace

double epsilonOf(DType dtype) { return isFloat(dtype) ? spacingAt(dtype, 1) : 0; }

DType coarser(DType lhs, DType rhs) { return epsilonOf(rhs) > epsilonOf(lhs) ? rhs : lhs; }

double spacingAt(DType dtype, double value) {
  if (!isFloat(dtype)) return 1;
  const Precision precision = precisionOf(dtype);
  const int exponent =
      std::isnormal(value) ? std::max(std::ilogb(value), precision.minExponent) : precision.minExponent;
  return std::ldexp(1.0, exponent - precision.fractionBits);
}

double largestMagnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.toDoubles()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double varianceOf(DType dtype, std::int64_t count) { return epsilonOf(dtype) * epsilonOf(dtype) * count; }

Tolerance toleranceOfOp(DType dtype, double variance, double scale) {
  if (!isFloat(dtype)) return {};
  // Cancellation can leave a small element with the error of the large ones, so that part is absolute.
  const double share = std::min(margin * std::sqrt(variance + varianceOf(accumulatorOf(dtype))), largestShare);
  return {.relative = (isNarrow(dtype) ? 1 : margin) * epsilonOf(dtype),
          .absolute = share * scale + spacingAt(dtype, 0)};
}

Tolerance toleranceOfProgram(DType rounding, const Tensor& expected) {
  if (!isFloat(expected.dtype())) return {};
  rounding = coarser(rounding, expected.dtype());
  // A tensor that should be zero, such as the gradient of a bias before a norm, holds nothing but rounding noise.
  const double noise = margin * epsilonOf(accumulatorOf(rounding));
  return {.absolute = std::sqrt(epsilonOf(rounding)) * largestMagnitude(expected) + noise};
}

Tolerance defaultTolerance(const Tensor& expected, std::int64_t terms) {
  const DType dtype = expected.dtype();
  return toleranceOfOp(dtype, varianceOf(accumulatorOf(dtype), terms - 1), largestMagnitude(expected));
}

}  // namespace tilestep
