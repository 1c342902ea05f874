#include "ir/passes/pack_weights.h"

#include <algorithm>

#include "ir/core/rewrite.h"
#include "ir/ops/idioms.h"
#include "ir/ops/onnx/standard.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

constexpr std::int64_t fewestPacked = 1024;

bool isWorthPacking(const Op& op, const Dataflow& flow) {
  if (op.kind != OpKind::Constant) return false;
  const Tensor& value = op.attributes.tensor("value");
  const std::int64_t bits = isNarrow(value.dtype()) ? ops::bitsOf(value.dtype()) : 8;
  return bits < 8 && value.elements() >= fewestPacked && value.shape().back() * bits % 8 == 0 &&
         std::ranges::all_of(
             flow.consumersOf(op.outputs[0]), [](const Op* user) { return user->kind == OpKind::Convert; });
}

Tensor packed(const Tensor& value) {
  const std::int64_t bits = ops::bitsOf(value.dtype());
  TensorType type{DType::UInt8, value.shape()};
  type.shape.back() /= 8 / bits;
  return value.then(type, [=](const Tensor& loaded) {
    Tensor bytes = Tensor::zeros(type);
    const std::span<std::uint8_t> to = bytes.as<std::uint8_t>();
    for (std::int64_t bit = 0; const std::uint8_t code : loaded.as<std::uint8_t>()) {
      to[bit / 8] |= (code & ((1 << bits) - 1)) << (bit % 8);
      bit += bits;
    }
    return bytes;
  });
}

}  // namespace

void packWeights(Program& program, GraphId graph) {
  std::map<ValueId, Tensor> weights;
  const Dataflow flow(program[graph]);
  for (const Op& op : program[graph].ops) {
    if (isWorthPacking(op, flow)) weights[op.outputs[0]] = packed(op.attributes.tensor("value"));
  }
  if (weights.empty()) return;
  rewriteGraph(program, graph, [&](Builder& builder, const Graph& old, const Op& op, const Values& /*inputs*/) {
    std::optional<Values> results;
    if (op.kind != OpKind::Convert || !weights.contains(op.inputs[0])) return results;
    const auto& [type, name, probe] = old[op.inputs[0]];
    const Value codes =
        ops::unpackBits(builder.constant(weights.at(op.inputs[0])).named(name), ops::bitsOf(type.dtype));
    results = {convert(bitcast(reshape(codes, type.shape), type.dtype), old[op.outputs[0]].type.dtype)};
    return results;
  });
}

}  // namespace tilestep::passes
