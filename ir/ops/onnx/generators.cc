#include <algorithm>
#include <cmath>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

Value constantOf(const CompositeCall& call) {
  const Attributes& given = call.attributes;
  Builder& builder = call.builder;
  if (given.entries().size() != 1) throw Error("it needs exactly one attribute, but has {}", given.entries().size());
  if (given.has("value")) return builder.constant(given.tensor("value"));
  if (given.has("sparse_value")) return builder.constant(given.tensor("sparse_value"));
  if (given.has("value_float")) return builder.scalar(DType::Float32, given.real("value_float"));
  if (given.has("value_floats")) return reals(builder, given.reals("value_floats"), DType::Float32);
  if (given.has("value_ints")) return integers(builder, given.ints("value_ints"));
  if (given.has("value_int")) {
    return builder.constant(Tensor::fromInts({DType::Int64, {}}, {given.integer("value_int")}));
  }
  throw Error("strings are not supported");
}

Value constantOfShape(const CompositeCall& call) {
  const Tensor value =
      call.attributes.has("value") ? call.attributes.tensor("value") : Tensor::scalar(DType::Float32, 0);
  if (value.elements() != 1) throw Error("value must have one element, but is {}", value.type());
  const Attributes fill{{"value", value.reshaped({})}, {"shape", call.constant(0).toInts()}};
  return call.builder.primitive(OpKind::Constant, {}, fill).front();
}

Value shapeOf(const CompositeCall& call) {
  const Value x = call.input(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t start = bound(call.attributes.integer("start", 0));
  return integers(call.builder, part(x.shape(), start, bound(call.attributes.integer("end", x.rank()))));
}

Value eyeLike(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 2);
  const Value diagonal = positions(call.builder, x.shape(), 1) - positions(call.builder, x.shape(), 0);
  return convert(equal(diagonal, call.attributes.integer("k", 0)), dtypeAttribute(call, "dtype", x.dtype()));
}

Tensor integerRange(DType dtype, std::int64_t start, std::int64_t limit, std::int64_t delta) {
  // Unsigned arithmetic holds any distance between two int64 values.
  const auto distance = [](std::uint64_t from, std::uint64_t to) { return to - from; };
  std::uint64_t count = 0;
  if (delta > 0 && start < limit) count = (distance(start, limit) - 1) / distance(0, delta) + 1;
  if (delta < 0 && start > limit) count = (distance(limit, start) - 1) / distance(delta, 0) + 1;
  const Shape shape{static_cast<std::int64_t>(std::min<std::uint64_t>(count, maxElements))};
  checkTableSize(shape);
  Ints values(count, start);
  for (std::size_t i = 1; i < count; ++i) values[i] = values[i - 1] + delta;
  return Tensor::fromInts({dtype, shape}, values);
}

Tensor floatRange(DType dtype, double start, double limit, double delta) {
  // Rounded as the operands are, so that 0.1 steps from 0 stop short of 0.3.
  const double steps = std::ceil(Tensor::scalar(accumulatorOf(dtype), (limit - start) / delta).item());
  if (std::isnan(steps)) throw Error("there is no range from {} to {} in steps of {}", start, limit, delta);
  const Shape shape{static_cast<std::int64_t>(std::clamp<double>(steps, 0, maxElements))};
  checkTableSize(shape);
  std::vector<double> values;
  for (std::int64_t i = 0; i < shape[0]; ++i) values.push_back(start + i * delta);
  return Tensor::fromDoubles({dtype, shape}, values);
}

Value rangeOf(const CompositeCall& call) {
  const Tensor delta = call.constant(2);
  if (delta.item() == 0) throw Error("delta must not be 0");
  return call.builder.constant(
      isFloat(delta.dtype())
          ? floatRange(delta.dtype(), call.constant(0).item(), call.constant(1).item(), delta.item())
          : integerRange(delta.dtype(), constantInteger(call, 0), constantInteger(call, 1), constantInteger(call, 2)));
}

}  // namespace

void addGenerators(OpTable& table) {
  define(table,
         {"Constant", 1, "",
          "value sparse_value value_float value_floats value_int value_ints value_string value_strings"},
         constantOf);
  define(table, {"ConstantOfShape", 9, "shape", "value"}, constantOfShape);
  define(table, {"Shape", 1, "data", "start end"}, shapeOf);
  define(table, {"Size", 1, "data"},
         [](const CompositeCall& call) { return call.builder.scalar(DType::Int64, call.input(0).elements()); });
  define(table, {"EyeLike", 9, "input", "dtype k"}, eyeLike);
  define(table, {"Range", 11, "start limit delta", "stash_type"}, rangeOf);
}

}  // namespace tilestep::ops::onnx
