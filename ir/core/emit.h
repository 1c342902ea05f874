#pragma once

// The vocabulary of composites and passes. Each function emits primitives through its operands' Builder.
// Elementwise operands broadcast as in NumPy, a number takes the dtype of the Value beside it, and axes may count
// from the end. A movement that would change nothing emits nothing.

#include "ir/core/builder.h"

namespace tilestep {

/// A Value, or a number that stands for a constant of the other operand's dtype.
struct Operand {
  Operand(Value given) : value(given) {}    // NOLINT(google-explicit-constructor)
  Operand(double given) : number(given) {}  // NOLINT(google-explicit-constructor)

  Value value;
  double number = 0;
};

Value unary(OpKind kind, Value x);
Value binary(OpKind kind, Operand lhs, Operand rhs);

inline Value operator-(Value x) { return unary(OpKind::Neg, x); }
inline Value operator~(Value x) { return unary(OpKind::Not, x); }
inline Value abs(Value x) { return unary(OpKind::Abs, x); }
inline Value sign(Value x) { return unary(OpKind::Sign, x); }
inline Value exp(Value x) { return unary(OpKind::Exp, x); }
inline Value log(Value x) { return unary(OpKind::Log, x); }
inline Value sqrt(Value x) { return unary(OpKind::Sqrt, x); }
inline Value tanh(Value x) { return unary(OpKind::Tanh, x); }
inline Value sigmoid(Value x) { return unary(OpKind::Sigmoid, x); }
inline Value floor(Value x) { return unary(OpKind::Floor, x); }

inline Value operator+(Operand lhs, Operand rhs) { return binary(OpKind::Add, lhs, rhs); }
inline Value operator-(Operand lhs, Operand rhs) { return binary(OpKind::Sub, lhs, rhs); }
inline Value operator*(Operand lhs, Operand rhs) { return binary(OpKind::Mul, lhs, rhs); }
inline Value operator/(Operand lhs, Operand rhs) { return binary(OpKind::Div, lhs, rhs); }
inline Value operator%(Operand lhs, Operand rhs) { return binary(OpKind::Rem, lhs, rhs); }
inline Value operator&(Operand lhs, Operand rhs) { return binary(OpKind::And, lhs, rhs); }
inline Value operator|(Operand lhs, Operand rhs) { return binary(OpKind::Or, lhs, rhs); }
inline Value operator^(Operand lhs, Operand rhs) { return binary(OpKind::Xor, lhs, rhs); }
inline Value operator<(Operand lhs, Operand rhs) { return binary(OpKind::Less, lhs, rhs); }
inline Value operator<=(Operand lhs, Operand rhs) { return binary(OpKind::LessEqual, lhs, rhs); }
inline Value operator>(Operand left, Operand right) { return right < left; }
inline Value operator>=(Operand left, Operand right) { return right <= left; }
inline Value equal(Operand lhs, Operand rhs) { return binary(OpKind::Equal, lhs, rhs); }
inline Value maximum(Operand lhs, Operand rhs) { return binary(OpKind::Max, lhs, rhs); }
inline Value minimum(Operand lhs, Operand rhs) { return binary(OpKind::Min, lhs, rhs); }
inline Value power(Operand base, Operand exponent) { return binary(OpKind::Pow, base, exponent); }

Value select(Value condition, Operand ifTrue, Operand ifFalse);
Value convert(Value x, DType dtype);
/// `x` in its accumulator type. A float16 composite computes on widened operands and converts back once.
inline Value widen(Value x) { return convert(x, accumulatorOf(x.dtype())); }
/// The same, but integers become 64 bits wide: for a sum that is then divided, and so must not wrap around.
Value widenAny(Value x);
Value bitcast(Value x, DType dtype);
inline Value fullLike(Value x, double value) { return x.builder().fill(x.type(), value); }

/// Independent float32 draws from [0, 1): a pure function of `seed`, which is uint32[2].
Value randomUniform(Value seed, const Shape& shape);
/// An independent uint32[2] seed for each integer `salt`.
Value deriveSeed(Value seed, Value salt);

/// One size may be -1.
Value reshape(Value x, Shape shape);
Value transpose(Value x, const Ints& permutation);
Value moveAxis(Value x, std::int64_t from, std::int64_t to);
/// NumPy's broadcast_to.
Value broadcastTo(Value x, const Shape& shape);
Value slice(Value x, const Ints& starts, const Ints& sizes, Ints steps = {});
Value sliceAxis(Value x, std::int64_t axis, std::int64_t start, std::int64_t size, std::int64_t step = 1);
Value reverse(Value x, const Ints& axes);
/// A negative amount of `low` or `high` padding crops.
Value pad(Value x, const Ints& low, const Ints& high, const Tensor& value, Ints interior = {});
Value pad(Value x, const Ints& low, const Ints& high, double value = 0, Ints interior = {});
Value concat(const Values& parts, std::int64_t axis);

/// What becomes of the sums of a float product before they are rounded, so that nothing overflows in between.
struct Epilogue {
  double scale = 1;
  Value addend;         ///< Optional, and added after scaling. It broadcasts to the result; a convolution's is [O].
  bool isWide = false;  ///< The result keeps the accumulator type.
};

/// The primitive: [B,M,K] x [B,K,N].
Value dot(Value lhs, Value rhs, const Epilogue& epilogue = {});
/// NumPy's matmul. An addend is a vector along the columns of `rhs`, unless both operands are matrices.
Value matmul(Value lhs, Value rhs, const Epilogue& epilogue = {});
/// The primitive, so pad first.
Value conv(Value x, Value weights, const Ints& strides, const Ints& dilations, std::int64_t groups = 1,
           const Epilogue& epilogue = {});

/// `combiner` is Add, Mul, Max, Min, And or Or. No axes means that nothing is reduced.
Value reduce(OpKind combiner, Value x, Ints axes, bool keepDims = true);
inline Value reduceSum(Value x, Ints axes, bool keepDims = true) {
  return reduce(OpKind::Add, x, std::move(axes), keepDims);
}
inline Value reduceMax(Value x, Ints axes, bool keepDims = true) {
  return reduce(OpKind::Max, x, std::move(axes), keepDims);
}
/// The sum that it divides leaves the range of no type narrower than 32 bits, so do not widen `x` first.
Value reduceMean(Value x, const Ints& axes, bool keepDims = true);
/// A power of two that keeps a sum of `count` terms in range if it scales them: 1 unless `dtype` is bfloat16, whose
/// accumulator has no more range than itself.
double headroomFor(DType dtype, std::int64_t count);
/// `x` times a number. It emits nothing for 1.
inline Value scaledBy(Value x, double factor) { return factor == 1 ? x : x * factor; }
/// Undoes a broadcast from `shape` by summing.
Value sumTo(Value x, const Shape& shape);
Value windowReduce(OpKind combiner, Value x, const Ints& window, const Ints& strides, const Ints& dilations);
Value scan(OpKind combiner, Value x, std::int64_t axis);

struct Sorted {
  Value values;
  Value positions;
};
Sorted sort(Value x, std::int64_t axis, bool descending = false);

/// What an index outside [0, N) does: gather zeros and scatter nothing, or stop the run with an error.
enum class StrayIndex : std::uint8_t { Ignore, Refuse };

/// The primitives: data [B,N,W], indices [B,I] of any integer type, updates [B,I,W].
Value gather(Value data, Value indices, StrayIndex stray = StrayIndex::Ignore);
Value scatter(Value data, Value indices, Value updates, std::optional<OpKind> combiner = {},
              StrayIndex stray = StrayIndex::Ignore);
/// NumPy's take, without its negative indices.
Value take(Value data, Value indices, std::int64_t axis, StrayIndex stray = StrayIndex::Ignore);
/// The inverse of take: `updates` has the shape that take would give.
Value put(Value data, Value indices, Value updates, std::int64_t axis, std::optional<OpKind> combiner = {},
          StrayIndex stray = StrayIndex::Ignore);

/// Moves `x` to another IPU or tile set.
Value copyTo(Value x, Place place);
Value allReduce(OpKind combiner, Value x, ReplicaGroups groups);
Value reduceScatter(OpKind combiner, Value rows, ReplicaGroups groups);
/// These two give the group's mean. Floats cross the links in their own type.
Value allReduceMean(Value x, ReplicaGroups groups);
Value reduceScatterMean(Value rows, ReplicaGroups groups);
Value allGather(Value row, ReplicaGroups groups);
Value allToAll(Value rows, ReplicaGroups groups);

}  // namespace tilestep
