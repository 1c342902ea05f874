#pragma once

// What the definitions of ONNX's operators share.

#include <initializer_list>
#include <string>
#include <string_view>

#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/core/error.h"

namespace tilestep::ops {

/// The newest version of ai.onnx whose changes have been gone through.
constexpr std::int64_t newestOpset = 27;

/// An operator from one opset on. Names are separated by spaces, and a last operand "..." stands for any number.
struct Signature {
  std::string_view name;
  std::int64_t since = 1;
  std::string_view operands;
  std::string attributes;
};

/// Adds a definition that refuses more operands than its signature has. `gradient` may leave off trailing operands.
void define(OpTable& table, const Signature& signature, Composite::Expansion expansion,
            Composite::Gradient gradient = {});
void define(OpTable& table, const Signature& signature, std::function<Value(const CompositeCall&)> expansion,
            Composite::Gradient gradient = {});

/// The dtype for a value of TensorProto.DataType, if Tilestep has one.
std::optional<DType> findDType(std::int64_t onnxType);
DType dtypeOfOnnx(std::int64_t onnxType);
std::int64_t onnxTypeOf(DType dtype);
/// An attribute that holds a TensorProto.DataType, where 0 means unset.
DType dtypeAttribute(const CompositeCall& call, std::string_view name, DType fallback);

/// A text attribute that must be one of `choices`. The first is its default.
std::string choice(const CompositeCall& call, std::string_view name, std::initializer_list<std::string_view> choices);
/// An integer attribute that must be at least 1.
std::int64_t positive(const CompositeCall& call, std::string_view name, std::optional<std::int64_t> fallback = {});
/// A list that older opsets give as an attribute and newer ones as an operand.
std::optional<Ints> listOf(const CompositeCall& call, std::string_view attribute, std::int64_t operand);
/// A one-element operand that decides a shape.
std::int64_t constantInteger(const CompositeCall& call, std::int64_t operand);
/// An operand that must have this rank, or at least this one.
Value inputOfRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank);
Value inputOfLeastRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank);
void expectShape(std::string_view what, Value value, const Shape& shape);
/// `size` / `parts`, which must leave nothing over.
std::int64_t divideEvenly(std::int64_t size, std::int64_t parts, std::string_view what);
/// Resolves axes that may count from the end, and refuses repeats.
Ints normalizeAxes(const Ints& axes, std::int64_t rank);
/// first, ..., last - 1.
Ints axesBetween(std::int64_t first, std::int64_t last);
/// shape[first:last].
Shape part(const Shape& shape, std::int64_t first, std::int64_t last = maxRank);
Ints joined(Ints head, const Ints& tail);
/// Guards the tables, such as Resize's weights, that an expansion works out on the host.
void checkTableSize(const Shape& shape);

/// The least and the greatest value of a dtype that is not narrow: infinities, for a float.
Tensor lowestOf(DType dtype);
Tensor highestOf(DType dtype);

Value integers(Builder& builder, const Ints& values, DType dtype = DType::Int64);
Value reals(Builder& builder, const std::vector<double>& values, DType dtype);
/// The int32 indices along one axis of `shape`, with size 1 on the other axes.
Value positions(Builder& builder, const Shape& shape, std::int64_t axis);

inline Value isNan(Value x) { return ~equal(x, x); }
inline Value clamp(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
inline Value roundToEven(Value x) { return unary(OpKind::Round, x); }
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

/// These two keep the dtype of `x`, so widen it first.
Value softmax(Value x, const Ints& axes);
Value logSoftmax(Value x, const Ints& axes);

/// Converts as Cast does: values beyond a float8 type become its largest one if `saturate` is set.
Value cast(Value x, DType dtype, bool saturate);

/// An independent uint32[2] seed for each integer `salt`.
Value deriveSeed(Value seed, Value salt);

}  // namespace tilestep::ops
