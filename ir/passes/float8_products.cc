#include "ir/passes/float8_products.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep::passes {
namespace {

bool widensFloat8(const Graph& graph, const Op& op) {
  if (op.kind != OpKind::Convert) return false;
  const DType from = graph[op.inputs[0]].type.dtype, to = graph[op.outputs[0]].type.dtype;
  return from >= DType::Float8E4M3FN && from <= DType::Float8E5M2FNUZ && (to == DType::Float16 || to == DType::Float32);
}

bool movesAnyType(const Op& op) {
  if (op.kind == OpKind::Pad) return op.attributes.tensor("value").item() == 0;
  return isMovement(op.kind) && op.kind != OpKind::Bitcast && op.kind != OpKind::Concat;
}

/// What an op multiplies its first operand by, if that is a power of two.
std::optional<double> exactFactorOf(Builder& builder, const Op& op) {
  const Op* const source = op.kind == OpKind::Mul ? builder.producerOf(builder.value(op.inputs[1])) : nullptr;
  if (source == nullptr || source->kind != OpKind::Constant || source->attributes.tensor("value").rank() > 0) return {};
  const double factor = source->attributes.tensor("value").item();
  return std::isnormal(factor) && factor == std::ldexp(1.0, std::ilogb(factor)) ? std::optional(factor) : std::nullopt;
}

/// The float8 value that `operand` was widened from, and then moved as `operand` was; unset if there is none.
/// Multiplies `scale` by what it was scaled by.
Value narrowed(Builder& builder, Value operand, double& scale) {
  std::vector<Op> movements;
  const Op* producer = builder.producerOf(operand);
  for (; producer != nullptr && movesAnyType(*producer);
       producer = builder.producerOf(builder.value(producer->inputs[0]))) {
    movements.push_back(*producer);
  }
  if (const auto factor = producer != nullptr ? exactFactorOf(builder, *producer) : std::nullopt) {
    scale *= *factor;
    producer = builder.producerOf(builder.value(producer->inputs[0]));
  }
  if (producer == nullptr || !widensFloat8(builder.graph(), *producer)) return {};
  Value value = builder.value(producer->inputs[0]);
  for (Op& movement : std::views::reverse(movements)) {
    if (movement.kind == OpKind::Pad) movement.attributes.set("value", Tensor::scalar(value.dtype(), 0));
    value = builder.primitive(movement.kind, {value}, movement.attributes).front();
  }
  return value;
}

std::optional<Values> narrowProduct(Builder& builder, const Graph& old, const Op& op, Values inputs) {
  if (op.kind != OpKind::Dot && op.kind != OpKind::Conv) return {};
  double scale = op.attributes.real("scale", 1);
  for (Value& operand : std::span(inputs).first(2)) {
    operand = narrowed(builder, operand, scale);
    if (!operand) return {};
  }
  Attributes attributes = op.attributes;
  if (scale != 1) attributes.set("scale", scale);
  if (old[op.outputs[0]].type.dtype == DType::Float32) attributes.set("wide", std::int64_t{1});
  return builder.primitive(op.kind, inputs, attributes);
}

/// The power of two that brings the largest weight to between 8 and 16. That leaves ten binades below it, and room for
/// sums in float16. It is never 1, so that a product takes the same steps whether or not its weights were read.
double scaleFor(const Tensor& weights) {
  constexpr int topExponent = 3;
  float largest = 0;
  if (!weights.isDeferred()) {
    const Tensor wide = weights.converted(DType::Float32);
    for (const float weight : wide.as<float>()) largest = std::max(largest, std::abs(weight));
  }
  // Within these bounds, every float8 that is scaled back is a float16.
  const int exponent = std::isnormal(largest) ? std::clamp(topExponent - std::ilogb(largest), -8, 14) : 1;
  return std::ldexp(1.0, exponent == 0 ? 1 : exponent);
}

}  // namespace

Value roundedToFloat8(Value factor) {
  constexpr DType float8 = DType::Float8E4M3FNUZ;
  constexpr double largest = 240;
  const auto rounded = [](Value x) { return convert(minimum(maximum(x, -largest), largest), float8); };
  Builder& builder = factor.builder();
  const Op* const producer = builder.producerOf(factor);
  if (producer == nullptr || producer->kind != OpKind::Constant) return convert(rounded(factor), DType::Float16);
  const double scale = scaleFor(producer->attributes.tensor("value"));
  const Value stored = builder.constant(builder.known(rounded(factor * scale)).value()).named(factor.name());
  return convert(stored, DType::Float16) * (1 / scale);
}

void narrowFloat8Products(Program& program, GraphId graph) {
  const Graph& given = program[graph];
  if (std::ranges::any_of(given.ops, [&](const Op& op) { return widensFloat8(given, op); })) {
    rewriteGraph(program, graph, narrowProduct);
  }
}

}  // namespace tilestep::passes
