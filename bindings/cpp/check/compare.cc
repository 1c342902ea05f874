#include "tilestep/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "bindings/cpp/check/tolerances.h"

namespace tilestep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  return std::isfinite(actual) && std::isfinite(expected) ? std::abs(actual - expected) : infinity;
}

/// A double cannot tell neighbouring 64-bit integers apart, so those are subtracted as integers.
std::vector<double> distances(const Tensor& actual, const Tensor& expected, const std::vector<double>& actuals,
                              const std::vector<double>& expecteds) {
  std::vector<double> result(actuals.size());
  std::ranges::transform(actuals, expecteds, result.begin(), distance);
  if (isInteger(actual.dtype()) && isInteger(expected.dtype())) {
    const Ints lhs = actual.toInts();
    const Ints rhs = expected.toInts();
    for (std::size_t i = 0; i < result.size(); ++i) {
      const auto gap = static_cast<std::uint64_t>(lhs[i]) - static_cast<std::uint64_t>(rhs[i]);
      if (result[i] < 0x1p53) result[i] = static_cast<double>(std::min(gap, -gap));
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

}  // namespace

Difference compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.shape() != expected.shape()) {
    throw Error("cannot compare {} with {}: the shapes differ", actual.type(), expected.type());
  }
  Difference difference{.elements = actual.elements()};
  if (difference.elements == 0) return difference;

  const std::vector<double> actuals = actual.toDoubles();
  const std::vector<double> expecteds = expected.toDoubles();
  const std::vector<double> errors = distances(actual, expected, actuals, expecteds);
  std::size_t worst = 0;
  std::pair<double, double> worstRank{0, 0};
  for (std::size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] == 0) continue;
    const double allowed = tolerance.absolute + tolerance.relative * std::abs(expecteds[i]);
    if (std::isinf(errors[i]) || errors[i] > allowed) ++difference.mismatches;
    if (const std::pair rank{share(errors[i], allowed), errors[i]}; rank > worstRank) {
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
  difference.normwise = share(std::ranges::max(errors), largestMagnitude(expected));
  return difference;
}

std::string toString(const Difference& difference) {
  return fmt::format(
      "{} of {} elements differ; at {}, {:.9g} should be {:.9g} (absolute error {:.3g}, relative {:.3g}, {:.3g} ULP)",
      difference.mismatches, difference.elements, toString(difference.index), difference.actual, difference.expected,
      difference.absolute, difference.relative, difference.ulps);
}

}  // namespace tilestep
