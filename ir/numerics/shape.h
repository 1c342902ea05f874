#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/numerics/dtype.h"

namespace tilestep {

using Ints = std::vector<std::int64_t>;
using Shape = Ints;

constexpr std::int64_t maxRank = 12;
constexpr std::int64_t maxElements = std::int64_t{1} << 40;

constexpr std::int64_t ceilDiv(std::int64_t dividend, std::int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}
constexpr std::int64_t roundUp(std::int64_t value, std::int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

std::int64_t product(const Ints& factors);

/// Row-major strides, in elements.
Ints stridesOf(const Shape& shape);

/// 0, 1, ..., count - 1.
Ints range(std::int64_t count);

/// Element i of the result is values[order[i]].
Ints permuted(const Ints& values, const Ints& order);
Ints inverseOf(const Ints& permutation);

/// Steps `index` through `shape` in row-major order; false once it has wrapped to zero.
bool nextIndex(Ints& index, const Shape& shape);

/// Resolves an axis that may count from the end. Throws if it is out of range.
std::int64_t normalizeAxis(std::int64_t axis, std::int64_t rank);

/// NumPy's broadcasting. Throws if the shapes do not agree.
Shape broadcastShapes(const Shape& lhs, const Shape& rhs);

/// Throws for a negative size, or a shape past maxRank or maxElements.
void checkShape(const Shape& shape);

/// "[2,3]".
std::string toString(const Ints& values);

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;

  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t elements() const { return product(shape); }
  std::int64_t bytes() const { return elements() * bytesOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// "float32[2,3]".
std::string toString(const TensorType& type);

}  // namespace tilestep

template <>
struct fmt::formatter<tilestep::TensorType> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const tilestep::TensorType& type, format_context& context) {
    return fmt::format_to(context.out(), "{}", toString(type));
  }
};
