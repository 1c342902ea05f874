#pragma once

#include <cstdint>
#include <string_view>

namespace tilestep {

/// The primitives, and Composite for every other op. Only primitives have kernels, lowerings and gradients.
/// Attributes are named in backquotes. Make ops with the functions of ir/core/emit.h.
enum class OpKind : std::uint8_t {
  // Elementwise: all operands have the result's shape. Integers wrap around; nothing traps.
  Neg,
  Abs,
  Sign,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sqrt,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Sigmoid,
  Floor,
  Ceil,
  Round,  ///< Ties go to even.
  Not,    ///< Logical for bool and bitwise for integers, like And, Or and Xor.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate, and x / 0 is 0.
  Rem,  ///< Has the sign of the dividend; for integers x % 0 is 0.
  Pow,
  Max,  ///< NaN wins, as in Min.
  Min,
  Atan2,
  And,
  Or,
  Xor,
  ShiftLeft,  ///< A count outside the type's width shifts every bit out, as in ShiftRight.
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  Select,      ///< (bool, if true, if false).
  RandomBits,  ///< (counter, key 0, key 1), all uint32: a counter-based generator.
  Convert,     ///< To `dtype`. Floats round to nearest even; float to integer truncates and saturates, NaN giving 0.

  // Data movement.
  Bitcast,    ///< To a `dtype` of the same width.
  Reshape,    ///< To `shape`.
  Transpose,  ///< Result axis i is operand axis `permutation`[i].
  Broadcast,  ///< To a `shape` of the same rank; axes of size 1 repeat.
  Slice,      ///< `sizes` elements from `starts`, `steps` apart (which may be negative), on every axis.
  Pad,        ///< `low`, `high` and `interior` (between elements) copies of the scalar tensor `value`.
  Concat,     ///< Along `axis`.

  // Structured. Sums and products of 16-bit floats are kept in their accumulator type, and rounded once.
  // So before it rounds, a Dot or Conv of 16-bit floats may multiply its sums by `scale` and then add a third operand.
  // That operand has either of those types, the result's rank, and size 1 on the axes that it repeats along: for a
  // Conv all but O. With the flag `wide` the result has the accumulator type, and is not rounded.
  // Likewise the updates of a Scatter by Add may have the accumulator type of its data.
  Constant,      ///< The tensor `value`, of `shape`. A rank-0 value with a larger shape is a fill.
  Dot,           ///< [B,M,K] x [B,K,N] -> [B,M,N].
  Conv,          ///< [N,C,spatial] x [O,C/`groups`,kernel] -> [N,O,...], with `strides` and `dilations`; no padding.
  Reduce,        ///< Over `axes`, which are kept with size 1, by the binary primitive `combiner`.
  WindowReduce,  ///< `window`, `strides` and `dilations` on every axis, by `combiner`; no padding.
  Scan,          ///< Inclusive prefixes of each row of [B,N], by `combiner`.
  Sort,          ///< Rows of [B,N], stably, NaN largest, perhaps `descending` -> (values, int32 positions).
  Gather,        ///< (data [B,N,W], indices [B,I]) -> [B,I,W]. A stray index gives zeros, or an error if `strict`.
  Scatter,       ///< (data, indices, updates [B,I,W]) in index order, by `combiner` or replacing; `strict` as above.
  Custom,        ///< A user's vertex, with the attributes of its operator. See ir/core/custom_vertex.h.

  // Placement and replicas. A group is `group_size` replicas, `group_stride` apart.
  // With the flag `mean`, a collective that adds floats gives the sum over `group_size`, even if the sum is out of
  // range.
  Copy,           ///< The operand, moved to this op's IPU and tile set. Adjacent copies share an exchange.
  ReplicaIndex,   ///< An int32 scalar.
  AllReduce,      ///< By `combiner`, over the group.
  ReduceScatter,  ///< [S,W] -> [W]: member i of the S gets row i, reduced over the group by `combiner`.
  AllGather,      ///< [W] -> [S,W].
  AllToAll,       ///< [S,W] -> [S,W]: row j of member i's result is row i of member j.

  // Effects. A host or remote transfer with the flag `merged` shares one exchange with the transfer just before it.
  VariableRead,   ///< Of `variable`.
  VariableWrite,  ///< (value).
  HostLoad,       ///< The next item of `stream`.
  HostStore,      ///< (value).
  RemoteLoad,     ///< (entry, an integer scalar) of `buffer`. An entry out of range is an error.
  RemoteStore,    ///< (entry, value).
  CodeLoad,       ///< Brings the code of the graph called `graph` from off the chip. It changes no value.
  Print,          ///< (value), under `title`.

  // Control flow. Graphs capture nothing: all that they need is passed.
  Call,  ///< Runs graphs[0] on the operands.
  Loop,  ///< Runs graphs[0] `trips` times. Its K results replace the first K operands; the others stay fixed.
  If,    ///< (bool, operands...): runs graphs[0] on the operands if the one-element bool is true, else graphs[1].

  Composite,
};

/// The enumerator in snake case, such as "window_reduce".
std::string_view nameOf(OpKind kind);
OpKind parseOpKind(std::string_view name);

constexpr bool isElementwise(OpKind kind) { return kind <= OpKind::Convert; }
constexpr bool isMovement(OpKind kind) { return kind >= OpKind::Bitcast && kind <= OpKind::Concat; }
constexpr bool isCollective(OpKind kind) { return kind >= OpKind::AllReduce && kind <= OpKind::AllToAll; }
constexpr bool isEffect(OpKind kind) { return kind >= OpKind::VariableRead && kind <= OpKind::Print; }
constexpr bool isTransfer(OpKind kind) { return kind >= OpKind::HostLoad && kind <= OpKind::RemoteStore; }
constexpr bool isControlFlow(OpKind kind) { return kind >= OpKind::Call && kind <= OpKind::If; }

/// The number of operands of an elementwise primitive.
constexpr int arityOf(OpKind kind) {
  if (kind == OpKind::Select || kind == OpKind::RandomBits) return 3;
  return kind >= OpKind::Add && kind <= OpKind::LessEqual ? 2 : 1;
}

}  // namespace tilestep
