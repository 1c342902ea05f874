#pragma once

// What many operators are made of, beyond ir/core/emit.h.

#include "ir/base/error.h"
#include "ir/core/emit.h"

namespace tilestep::ops {

/// first, ..., last - 1.
Ints axesBetween(std::int64_t first, std::int64_t last);
/// shape[first:last].
Shape part(const Shape& shape, std::int64_t first, std::int64_t last = maxRank);
Ints joined(Ints head, const Ints& tail);
/// Guards the tables, such as Resize's weights, that an expansion works out on the host.
void checkTableSize(const Shape& shape);

Value integers(Builder& builder, const Ints& values, DType dtype = DType::Int64);
Value reals(Builder& builder, const std::vector<double>& values, DType dtype);
/// The int32 indices along one axis of `shape`, with size 1 on the other axes.
Value positions(Builder& builder, const Shape& shape, std::int64_t axis);

inline Value isNan(Value x) { return ~equal(x, x); }
inline Value clamp(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
inline Value roundToEven(Value x) { return unary(OpKind::Round, x); }
/// The sum of all elements, as a scalar.
inline Value total(Value x) { return reduceSum(x, range(x.rank()), /*keepDims=*/false); }
/// The remainder with the sign of the divisor.
Value floorMod(Value x, Value divisor);

Value unsqueeze(Value x, std::int64_t axis);
/// Element `index` of an axis, without that axis.
Value pick(Value x, std::int64_t axis, std::int64_t index);
Value stack(const Values& parts, std::int64_t axis);
/// A vector, reshaped to broadcast along one axis of a tensor of `rank`.
Value alongAxis(Value vector, std::int64_t axis, std::int64_t rank);
/// NumPy's repeat: each element of an axis, `times` in a row.
Value repeatEach(Value x, std::int64_t axis, std::int64_t times);
/// Takes indices that are known now, by views where they have a pattern.
Value takeKnown(Value x, const Ints& indices, std::int64_t axis);
/// Indices that may count from the end of an axis of `size`. Those out of range stay so.
Value wrapIndices(Value indices, std::int64_t size);
/// Row-major offsets into `shape` from indices on each axis: -1 wherever one is out of range.
Value flatIndices(const Values& indices, const Shape& shape);
/// NumPy's take_along_axis, without its negative indices.
Value takeAlongAxis(Value data, Value indices, std::int64_t axis);
/// The int32 index of the first, or last, extreme element along an axis, which is kept. NaN is the extreme.
Value argExtreme(OpKind combiner, Value x, std::int64_t axis, bool last = false);

/// The codes of `bits` bits in each uint8, along a new last axis. The first is in the lowest bits.
Value unpackBits(Value bytes, std::int64_t bits);

/// A power of two near the largest magnitude along `axes`, which are kept, of float32 or float64 elements. Dividing by
/// it is exact, and brings their squares and sums into range. It has no gradient, and its reciprocal is normal too.
Value unitOf(Value x, const Ints& axes);

/// What a norm finds along its axes, in the accumulator type.
struct Statistics {
  Value mean;  ///< Unset if it is not subtracted.
  Value variance;
  Value inverseDeviation;
  Value standard;  ///< The elements, less the mean, times the inverse deviation.
};
/// Do not widen `x` first: its type tells whether its squares need more range than the accumulator has.
Statistics standardize(Value x, const Ints& axes, double epsilon, bool centered = true);

/// log(sum(exp(shifted))) of values less their largest. It stays exact where the other terms vanish beside that
/// one's 1.
Value logOfPowers(Value shifted, const Ints& axes);
/// These two keep the dtype of `x`, so widen it first.
Value softmax(Value x, const Ints& axes);
Value logSoftmax(Value x, const Ints& axes);

}  // namespace tilestep::ops
