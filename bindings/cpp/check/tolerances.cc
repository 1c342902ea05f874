#include "bindings/cpp/check/tolerances.h"

#include <algorithm>
#include <cmath>

namespace tilestep {
namespace {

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

double smallestNormalOf(DType dtype) { return std::ldexp(1.0, precisionOf(dtype).minExponent); }

double largestOf(DType dtype) { return std::ldexp(2 - epsilonOf(dtype), 1 - precisionOf(dtype).minExponent); }

double underflowErrorOf(DType dtype) {
  return dtype == DType::Float16 || isNarrow(dtype) ? spacingAt(dtype, 0) / 2 : smallestNormalOf(dtype);
}

double largestMagnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

Tolerance defaultTolerance(const Tensor& expected, std::int64_t terms) {
  const DType dtype = expected.dtype();
  if (!isFloat(dtype)) return {};
  // Cancellation leaves a small element with the error of its terms, which are taken to be as large as the other
  // elements. But outliers and masks say nothing of those, and a normal distribution has nothing beyond this.
  constexpr double outlierOverLowerQuartile = 16;
  std::vector<double> magnitudes = expected.toDoubles();
  std::erase_if(magnitudes, [](double value) { return value == 0 || !std::isfinite(value); });
  for (double& value : magnitudes) value = std::abs(value);
  double scale = largestMagnitude(magnitudes);
  if (!magnitudes.empty()) {
    const auto quartile = magnitudes.begin() + std::ssize(magnitudes) / 4;
    std::ranges::nth_element(magnitudes, quartile);
    scale = std::min(scale, outlierOverLowerQuartile * *quartile);
  }
  constexpr double largestShare = 0.05;  // However long a sum is.
  const double share = std::min(margin * epsilonOf(accumulatorOf(dtype)) * std::sqrt(terms), largestShare);
  return {.relative = (isNarrow(dtype) ? 1 : margin) * epsilonOf(dtype),
          .absolute = share * scale + spacingAt(dtype, 0)};
}

}  // namespace tilestep
