#include "tilestep/compare.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"
#include "bindings/cpp/host_tensors.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double actual, double expected) {
  const double gap = std::abs(actual - expected);
  // Bitwise operators leave no branch, so that loops of this are vectorised.
  const bool isSame = (actual == expected) | (std::isnan(actual) & std::isnan(expected));  // NOLINT(*-bool-conversion)
  return isSame ? 0 : (gap < infinity ? gap : infinity);
}

Ints indexOf(std::int64_t position, const Shape& shape) {
  Ints index = stridesOf(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) index[axis] = position / index[axis] % shape[axis];
  return index;
}

double share(double error, double whole) {
  const double ratio = error / whole;
  return error == 0 ? 0 : (ratio < infinity ? ratio : infinity);
}

/// How near an element is to its bound or how far past it, and then its error.
using Rank = std::pair<double, double>;

double nearness(double error, double bound) { return bound == infinity ? 0 : share(error, bound); }

/// Some elements of a comparison, few enough to stay in the first-level cache.
struct Chunk {
  static constexpr std::int64_t most = 512;

  std::int64_t count = 0;
  std::array<double, most> actuals, expecteds, errors, bounds;
};

TILESTEP_FOR_EACH_VECTOR_WIDTH
void findErrors(Chunk& chunk) {
  for (std::int64_t i = 0; i < chunk.count; ++i) chunk.errors[i] = distance(chunk.actuals[i], chunk.expecteds[i]);
}

/// A double cannot tell neighbouring 64-bit integers apart, so those are subtracted as integers.
void subtractIntegers(Chunk& chunk, const Tensor& actual, const Tensor& expected, std::int64_t first) {
  std::array<std::uint64_t, Chunk::most> lhs, rhs;
  convertElements(actual.dtype(), actual.data() + first * bytesOf(actual.dtype()), DType::Int64, lhs.data(),
                  chunk.count);
  convertElements(expected.dtype(), expected.data() + first * bytesOf(expected.dtype()), DType::Int64, rhs.data(),
                  chunk.count);
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    if (chunk.errors[i] < 0x1p53) chunk.errors[i] = static_cast<double>(std::min(lhs[i] - rhs[i], rhs[i] - lhs[i]));
  }
}

/// Where its bound allows anything at all, an infinity counts as no further out than `largest`.
void excuseOverflows(Chunk& chunk, double largest) {
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    if (chunk.errors[i] < infinity || chunk.bounds[i] <= 0) continue;
    const double atTheEdge =
        distance(std::clamp(chunk.actuals[i], -largest, largest), std::clamp(chunk.expecteds[i], -largest, largest));
    if (atTheEdge <= chunk.bounds[i]) chunk.errors[i] = atTheEdge;
  }
}

struct Extremes {
  std::int64_t mismatches;
  double nearness, error;
  double magnitude;  ///< Of the finite expected values.
};

TILESTEP_FOR_EACH_VECTOR_WIDTH
Extremes extremesOf(const Chunk& chunk) {
  // Numbers that are not negative are in the order of their bits, whose maximum is vectorised.
  const auto bits = [](double value) { return std::bit_cast<std::int64_t>(value); };
  std::int64_t mismatches = 0, nearest = 0, error = 0, magnitude = 0;
  for (std::int64_t i = 0; i < chunk.count; ++i) {
    const double size = std::abs(chunk.expecteds[i]);
    mismatches += chunk.errors[i] > chunk.bounds[i] ? 1 : 0;
    nearest = std::max(nearest, bits(nearness(chunk.errors[i], chunk.bounds[i])));
    error = std::max(error, bits(chunk.errors[i]));
    magnitude = std::max(magnitude, bits(size < infinity ? size : 0));
  }
  return {mismatches, std::bit_cast<double>(nearest), std::bit_cast<double>(error), std::bit_cast<double>(magnitude)};
}

/// `boundOf` is given an element's position and its expected value.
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

  Chunk chunk;
  std::int64_t worst = 0;
  Rank worstRank{-1, 0};
  double largestError = 0, largestExpected = 0, worstBound = 0;
  for (std::int64_t first = 0; first < difference.elements; first += Chunk::most) {
    chunk.count = std::min(Chunk::most, difference.elements - first);
    for (const auto& [tensor, reals] : {std::tie(actual, chunk.actuals), std::tie(expected, chunk.expecteds)}) {
      convertElements(tensor.dtype(), tensor.data() + first * bytesOf(tensor.dtype()), DType::Float64, reals.data(),
                      chunk.count);
    }
    for (std::int64_t i = 0; i < chunk.count; ++i) chunk.bounds[i] = boundOf(first + i, chunk.expecteds[i]);
    findErrors(chunk);
    if (isInteger(actual.dtype()) && isInteger(expected.dtype())) subtractIntegers(chunk, actual, expected, first);
    Extremes extremes = extremesOf(chunk);
    if (extremes.error == infinity) {
      excuseOverflows(chunk, largest);
      extremes = extremesOf(chunk);
    }
    difference.mismatches += extremes.mismatches;
    largestError = std::max(largestError, extremes.error);
    largestExpected = std::max(largestExpected, extremes.magnitude);
    if (Rank{extremes.nearness, extremes.error} <= worstRank) continue;
    for (std::int64_t i = 0; i < chunk.count; ++i) {
      const Rank rank{nearness(chunk.errors[i], chunk.bounds[i]), chunk.errors[i]};
      if (rank <= worstRank) continue;
      worstRank = rank;
      worst = first + i;
      worstBound = chunk.bounds[i];
      difference.actual = chunk.actuals[i];
      difference.expected = chunk.expecteds[i];
    }
  }
  difference.index = indexOf(worst, actual.shape());
  difference.absolute = worstRank.second;
  difference.relative = share(difference.absolute, std::abs(difference.expected));
  difference.ulps = share(difference.absolute, spacingAt(actual.dtype(), difference.expected));
  difference.normwise = share(largestError, largestExpected);
  return {difference, worstBound};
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
