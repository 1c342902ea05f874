#include "ir/passes/memory/batch_axes.h"

#include <algorithm>

#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

std::optional<BatchCut> cutOfDot(const Graph& graph, const Op& op, std::size_t operand, std::int64_t axis) {
  const bool hasAddend = op.inputs.size() > 2;
  if (operand == 2) return std::nullopt;
  if (axis == (operand == 0 ? 2 : 1)) return hasAddend ? std::nullopt : std::optional(BatchCut{{2, 1}});
  BatchCut cut{{axis == 2 ? OptionalAxis() : axis, axis == 1 ? OptionalAxis() : axis}, axis};
  if (hasAddend) cut.operands.push_back(graph[op.inputs[2]].type.shape[axis] > 1 ? axis : OptionalAxis());
  return cut;
}

}  // namespace

std::optional<BatchCut> batchCutOf(const Graph& graph, const Op& op, std::size_t operand, std::int64_t axis,
                                   std::int64_t factor) {
  if (op.outputs.empty() || op.kind >= OpKind::Custom || graph[op.outputs[0]].type.elements() == 0) return std::nullopt;
  const Shape &from = graph[op.inputs[operand]].type.shape, &to = graph[op.outputs[0]].type.shape;
  BatchCut alike{std::vector<OptionalAxis>(op.inputs.size(), axis), axis};
  const auto when = [](bool holds, const BatchCut& cut) { return holds ? std::optional(cut) : std::nullopt; };
  switch (op.kind) {
    case OpKind::Reshape:
    case OpKind::Transpose: {
      const OptionalAxis after = axisAfterView(graph, op, axis);
      return when(after && to[*after] % factor == 0, {{axis}, after});
    }
    case OpKind::Slice:
      return when(to[axis] == from[axis] && op.attributes.ints("steps")[axis] == 1, alike);
    case OpKind::Pad:
      return when(to[axis] == from[axis], alike);
    case OpKind::Concat:
      return when(op.attributes.integer("axis") != axis, alike);
    case OpKind::Dot:
      return cutOfDot(graph, op, operand, axis);
    case OpKind::Reduce:
      return to[axis] == from[axis] ? alike : BatchCut{{axis}, {}, op.combiner()};
    case OpKind::Conv:  // As in PopART, these two see the whole batch.
    case OpKind::WindowReduce:
      return when(operand == 0 && to[axis] == from[axis], {.result = axis, .runsWhole = true});
    case OpKind::Scan:
    case OpKind::Sort:
    case OpKind::Scatter:
      return when(axis == 0, alike);
    case OpKind::Gather:
      if (axis == 0) return alike;
      return operand == 1 ? BatchCut{{{}, 1}, 1} : when(axis == 2, {{2, {}}, 2});
    default:
      return alike;
  }
}

}  // namespace tilestep::passes
