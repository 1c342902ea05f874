#include "ir/passes/sink.h"

#include "ir/passes/editing.h"

namespace tilestep::passes {

void sinkWeightWork(Program& program, GraphId id) {
  constexpr std::int64_t fewestWeights = 1024;
  Graph& graph = program[id];
  const Dataflow flow(graph);
  const auto positionOf = [&](const Op* op) { return op - graph.ops.data(); };
  // For the ops that follow from constants alone, the elements of the largest of those.
  std::vector<std::optional<std::int64_t>> weights;
  for (const Op& op : graph.ops) {
    std::optional<std::int64_t> most;
    if (op.kind == OpKind::Constant) most = op.attributes.tensor("value").elements();
    if (!operandsOf(op).empty() && !hasSideEffects(program, op)) most = 0;
    for (const ValueId input : operandsOf(op)) {
      const Op* const producer = flow.producerOf(input);
      const auto own = producer != nullptr ? weights[positionOf(producer)] : std::nullopt;
      most = most && own ? std::optional(std::max(*most, *own)) : std::nullopt;
    }
    weights.push_back(most);
  }

  // An op keeps its order among those that go before the same one.
  Ints goesBefore = range(std::ssize(graph.ops));
  for (std::int64_t position = std::ssize(graph.ops); position-- > 0;) {
    const Op& op = graph.ops[position];
    if (op.kind == OpKind::Constant || weights[position].value_or(0) < fewestWeights) continue;
    goesBefore[position] = std::ssize(graph.ops);
    for (const ValueId output : op.outputs) {
      for (const Op* reader : flow.consumersOf(output)) {
        goesBefore[position] = std::min(goesBefore[position], goesBefore[positionOf(reader)]);
      }
    }
  }
  sortOps(graph, goesBefore);
}

}  // namespace tilestep::passes
