#include "ir/numerics/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ir/base/error.h"

namespace tilestep {

std::int64_t product(const Ints& factors) {
  std::int64_t result = 1;
  for (const std::int64_t factor : factors) {
    if (__builtin_mul_overflow(result, factor, &result)) throw Error("the shape {} is too large", toString(factors));
  }
  return result;
}

Ints stridesOf(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Ints range(std::int64_t count) {
  Ints values(std::max<std::int64_t>(count, 0));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Ints permuted(const Ints& values, const Ints& order) {
  Ints result;
  result.reserve(order.size());
  for (const std::int64_t source : order) result.push_back(values.at(source));
  return result;
}

Ints inverseOf(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (std::int64_t i = 0; i < std::ssize(permutation); ++i) inverse.at(permutation[i]) = i;
  return inverse;
}

bool nextIndex(Ints& index, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::int64_t normalizeAxis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) throw Error("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape broadcastShapes(const Shape& lhs, const Shape& rhs) {
  const bool lhsIsLonger = lhs.size() >= rhs.size();
  Shape result = lhsIsLonger ? lhs : rhs;
  const Shape& shorter = lhsIsLonger ? rhs : lhs;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = result[result.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      throw Error("cannot broadcast {} with {}", toString(lhs), toString(rhs));
    }
  }
  return result;
}

void checkShape(const Shape& shape) {
  if (std::ssize(shape) > maxRank) throw Error("the shape {} has more than {} axes", toString(shape), maxRank);
  double elements = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) throw Error("the shape {} has a negative size", toString(shape));
    elements *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (elements > maxElements) throw Error("the shape {} has more than 2^40 elements", toString(shape));
}

std::string toString(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

std::string toString(const TensorType& type) { return fmt::format("{}{}", type.dtype, toString(type.shape)); }

}  // namespace tilestep
