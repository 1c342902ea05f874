#include "tilestep/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"
#include "bindings/cpp/host_tensors.h"

namespace tilestep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  return std::isfinite(actual) && std::isfinite(expected) ? std::abs(actual - expected) : infinity;
}

/// A double cannot tell neighbouring 64-bit integers apart, so those are subtracted as integers.
Tensor distances(const Tensor& actual, const Tensor& expected, const Tensor& actuals, const Tensor& expecteds) {
  Tensor result = mapped([](double lhs, double rhs) { return distance(lhs, rhs); }, actuals, expecteds);
  if (isInteger(actual.dtype()) && isInteger(expected.dtype())) {
    const Ints lhs = actual.toInts();
    const Ints rhs = expected.toInts();
    const std::span<double> errors = result.as<double>();
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const auto gap = static_cast<std::uint64_t>(lhs[i]) - static_cast<std::uint64_t>(rhs[i]);
      if (errors[i] < 0x1p53) errors[i] = static_cast<double>(std::min(gap, -gap));
    }
  }
  return result;
}

Ints indexOf(std::int64_t position, const Shape& shape) {
  Ints index = stridesOf(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) index[axis] = position / index[axis] % shape[axis];
  return index;
}

double share(double error, double whole) {
  if (error == 0) return 0;
  return std::isinf(error) || whole == 0 ? infinity : error / whole;
}

/// `boundOf` is given an element's position and its expected value. Where it allows anything at all, an infinity
/// counts as no further out than `largest`.
template <class BoundOf>
BoundedComparison compareBy(const Tensor& actual, const Tensor& expected, double largest, const BoundOf& boundOf) {
  if (actual.shape() != expected.shape()) {
    throw Error("cannot compare {} with {}: the shapes differ", actual.type(), expected.type());
  }
  Difference difference{.elements = actual.elements()};
  if (difference.elements == 0) return {difference};
  if (actual == expected) {
    difference.index.assign(actual.rank(), 0);
    difference.actual = difference.expected = itemOf(actual, {actual.dtype(), {}}, 0).item();
    return {difference, boundOf(0, difference.expected)};
  }

  const Tensor wideActual = actual.converted(DType::Float64), wideExpected = expected.converted(DType::Float64);
  Tensor allErrors = distances(actual, expected, wideActual, wideExpected);
  const std::span<const double> actuals = wideActual.as<double>(), expecteds = wideExpected.as<double>();
  const std::span<double> errors = allErrors.as<double>();
  std::size_t worst = 0;
  std::pair<double, double> worstRank{0, 0};
  double largestError = 0;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] == 0) continue;
    const double bound = boundOf(i, expecteds[i]);
    if (std::isinf(errors[i]) && bound > 0) {
      const double atTheEdge =
          distance(std::clamp(actuals[i], -largest, largest), std::clamp(expecteds[i], -largest, largest));
      if (atTheEdge <= bound) errors[i] = atTheEdge;
    }
    if (errors[i] > bound) ++difference.mismatches;
    largestError = std::max(largestError, errors[i]);
    if (const std::pair rank{std::isinf(bound) ? 0 : share(errors[i], bound), errors[i]}; rank > worstRank) {
      worstRank = rank;
      worst = i;
    }
  }
  difference.index = indexOf(static_cast<std::int64_t>(worst), actual.shape());
  difference.actual = actuals[worst];
  difference.expected = expecteds[worst];
  difference.absolute = errors[worst];
  difference.relative = share(errors[worst], std::abs(expecteds[worst]));
  difference.ulps = share(errors[worst], spacingAt(actual.dtype(), expecteds[worst]));
  difference.normwise = share(largestError, largestMagnitude(expecteds));
  return {difference, boundOf(worst, expecteds[worst])};
}

}  // namespace

Difference compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const auto boundOf = [&](std::size_t /*position*/, double value) {
    return std::isfinite(value) ? tolerance.absolute + tolerance.relative * std::abs(value) : 0;
  };
  return compareBy(actual, expected, infinity, boundOf).difference;
}

BoundedComparison compareWithin(const Tensor& actual, const Tensor& expected, const std::optional<Tensor>& slack,
                                DType dtype) {
  if (!slack) return {compare(actual, expected)};
  const std::span<const double> slacks = slack->as<double>();
  BoundedComparison comparison =
      compareBy(actual, expected, isArithmeticFloat(dtype) ? largestOf(dtype) : infinity,
                [&](std::size_t position, double /*value*/) { return margin * slacks[position]; });
  comparison.unbounded = std::ranges::count(slacks, infinity);
  return comparison;
}

std::string toString(const Difference& difference) {
  return fmt::format(
      "{} of {} elements differ; at {}, {:.9g} should be {:.9g} (absolute error {:.3g}, relative {:.3g}, {:.3g} ULP)",
      difference.mismatches, difference.elements, toString(difference.index), difference.actual, difference.expected,
      difference.absolute, difference.relative, difference.ulps);
}

}  // namespace tilestep
