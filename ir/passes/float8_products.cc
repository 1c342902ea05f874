#include "ir/passes/float8_products.h"

#include <algorithm>
#include <ranges>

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

/// The float8 value that `operand` was widened from, and then moved as `operand` was; unset if there is none.
Value narrowed(Builder& builder, Value operand) {
  std::vector<Op> movements;
  const Op* producer = builder.producerOf(operand);
  for (; producer != nullptr && movesAnyType(*producer);
       producer = builder.producerOf(builder.value(producer->inputs[0]))) {
    movements.push_back(*producer);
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
  for (Value& operand : std::span(inputs).first(2)) {
    operand = narrowed(builder, operand);
    if (!operand) return {};
  }
  Attributes attributes = op.attributes;
  if (old[op.outputs[0]].type.dtype == DType::Float32) attributes.set("wide", std::int64_t{1});
  return builder.primitive(op.kind, inputs, attributes);
}

}  // namespace

void narrowFloat8Products(Program& program, GraphId graph) {
  const Graph& given = program[graph];
  if (std::ranges::any_of(given.ops, [&](const Op& op) { return widensFloat8(given, op); })) {
    rewriteGraph(program, graph, narrowProduct);
  }
}

}  // namespace tilestep::passes
