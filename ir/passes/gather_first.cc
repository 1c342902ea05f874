#include "ir/passes/gather_first.h"

#include <algorithm>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep::passes {
namespace {

/// Dequantising takes four steps, and a narrower precision one more.
constexpr int mostSteps = 8;

/// The rows of `table`, which has the elements of a gather's data in their order. Unset if they cannot be had so.
Value rowsOf(Value table, const Shape& data, Value indices, int steps) {
  Builder& builder = table.builder();
  const Op* const found = builder.producerOf(table);
  if (found == nullptr || steps > mostSteps) return {};
  const Op op = *found;
  const Shape rows{data[0], indices.dim(1), data[2]};
  if (op.kind == OpKind::Constant) {
    const Tensor& value = op.attributes.tensor("value");
    if (value.elements() == 1) return broadcastTo(builder.constant(value.reshaped({})), rows);
    return gather(reshape(table, data), indices, StrayIndex::Refuse);
  }
  if (op.kind == OpKind::Reshape) return rowsOf(builder.value(op.inputs[0]), data, indices, steps + 1);
  if (op.kind == OpKind::Broadcast) {
    const Value source = builder.value(op.inputs[0]);
    return source.elements() == 1 ? broadcastTo(reshape(source, {}), rows) : Value{};
  }
  if (!isElementwise(op.kind)) return {};
  Values operands;
  for (const ValueId input : op.inputs) {
    if (!operands.emplace_back(rowsOf(builder.value(input), data, indices, steps + 1))) return {};
  }
  return builder.primitive(op.kind, operands, op.attributes).front();
}

bool looksUpFewRows(const Graph& graph, const Op& op) {
  return op.kind == OpKind::Gather && op.attributes.flag("strict") &&
         2 * graph[op.outputs[0]].type.elements() < graph[op.inputs[0]].type.elements();
}

}  // namespace

void gatherFirst(Program& program, GraphId graph) {
  const Graph& given = program[graph];
  if (std::ranges::none_of(given.ops, [&](const Op& op) { return looksUpFewRows(given, op); })) return;
  rewriteGraph(program, graph, [](Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    const std::size_t before = builder.graph().ops.size();
    const Value rows = looksUpFewRows(old, op) ? rowsOf(inputs[0], inputs[0].shape(), inputs[1], 0) : Value{};
    // There must be something to save, and a gather must still check the indices.
    const std::span added = std::span(builder.graph().ops).subspan(before);
    const bool isBetter =
        rows && added.back().kind != OpKind::Gather && std::ranges::count(added, OpKind::Gather, &Op::kind) > 0;
    return isBetter ? std::optional(Values{rows}) : std::nullopt;
  });
}

}  // namespace tilestep::passes
