#include "ir/passes/narrow_movements.h"

#include <algorithm>
#include <set>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

using enum OpKind;

bool isAccumulatorOf(DType wide, DType narrow) {
  return isFloat(narrow) && wide != narrow && wide == accumulatorOf(narrow);
}

/// Finds the wide values that can be held in the narrow type instead.
class Narrowing {
 public:
  explicit Narrowing(const Graph& graph)
      : graph_(graph), flow_(graph), results_(graph.results.begin(), graph.results.end()) {
    for (const Op& op : graph.ops) {
      if (op.kind != Convert) continue;
      const DType from = graph[op.inputs[0]].type.dtype, to = graph[op.outputs[0]].type.dtype;
      if (isAccumulatorOf(to, from) && isHidden(op.outputs[0])) widenLate(op.outputs[0], from);
      if (isAccumulatorOf(from, to) && isComputed(op.inputs[0])) roundEarly(op.inputs[0], to);
    }
  }

  /// The movements that work in a narrow type, by their results.
  std::map<ValueId, DType> movements;

 private:
  bool isHidden(ValueId id) const { return graph_[id].name.empty() && !results_.contains(id); }

  /// Whether all that the op makes of `id`, which came from the `narrow` type, is moved on to arithmetic.
  bool carries(const Op& op, ValueId id, DType narrow) const {
    const bool moves = op.kind == Reshape || op.kind == Transpose || op.kind == Broadcast || op.kind == Slice ||
                       op.kind == Pad || op.kind == Gather;
    if (!moves || op.inputs[0] != id || !isHidden(op.outputs[0])) return false;
    if (op.kind == Pad) {
      const Tensor& padding = op.attributes.tensor("value");
      if (padding.converted(narrow).converted(padding.dtype()) != padding) return false;
    }
    return std::ranges::all_of(flow_.consumersOf(op.outputs[0]), [&](const Op* next) {
      return isElementwise(next->kind) || next->kind == Reduce || next->kind == WindowReduce ||
             carries(*next, op.outputs[0], narrow);
    });
  }

  void widenLate(ValueId id, DType narrow) {
    for (const Op* op : flow_.consumersOf(id)) {
      if (!carries(*op, id, narrow)) continue;
      movements[op->outputs[0]] = narrow;
      widenLate(op->outputs[0], narrow);
    }
  }

  /// Whether elementwise ops make the value for its one reader, and it has only been rearranged since.
  bool isComputed(ValueId id) const {
    const Op* const op = flow_.producerOf(id);
    if (op == nullptr || !isHidden(id) || flow_.consumersOf(id).size() > 1) return false;
    if (op->kind != Reshape && op->kind != Transpose && op->kind != Concat) return isElementwise(op->kind);
    return std::ranges::all_of(op->inputs, [&](ValueId input) { return isComputed(input); });
  }

  void roundEarly(ValueId id, DType narrow) {
    const Op& op = *flow_.producerOf(id);
    if (isElementwise(op.kind)) return;
    movements[id] = narrow;
    for (const ValueId input : op.inputs) roundEarly(input, narrow);
  }

  const Graph& graph_;
  Dataflow flow_;
  std::set<ValueId> results_;
};

/// `x` in the narrow type: what it was widened from, if it was.
Value narrowed(Value x, DType narrow) {
  const Op* const producer = x.builder().producerOf(x);
  const Value source = producer != nullptr && producer->kind == Convert ? x.builder().value(producer->inputs[0]) : x;
  return convert(source.dtype() == narrow ? source : x, narrow);
}

}  // namespace

void narrowMovements(Program& program, GraphId graph) {
  const std::map<ValueId, DType> movements = Narrowing(program[graph]).movements;
  if (movements.empty()) return;
  rewriteGraph(program, graph, [&](Builder& builder, const Graph& old, const Op& op, Values inputs) {
    std::optional<Values> results;
    if (op.kind == Convert && movements.contains(op.inputs[0])) {
      const DType narrow = movements.at(op.inputs[0]);
      if (old[op.outputs[0]].type.dtype == narrow) results = {narrowed(inputs[0], narrow)};
    } else if (op.outputs.size() == 1 && movements.contains(op.outputs[0])) {
      const DType narrow = movements.at(op.outputs[0]);
      for (Value& input : std::span(inputs).first(op.kind == Gather ? 1 : inputs.size())) {
        input = narrowed(input, narrow);
      }
      Attributes attributes = op.attributes;
      if (op.kind == Pad) attributes.set("value", op.attributes.tensor("value").converted(narrow));
      results = {widen(builder.primitive(op.kind, inputs, std::move(attributes))[0])};
    }
    return results;
  });
  removeDeadOps(program, graph);
}

}  // namespace tilestep::passes
