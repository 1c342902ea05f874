#include "ir/passes/carry.h"

#include "ir/passes/editing.h"

namespace tilestep::passes {

void holdCarriedInputs(Step& step, GraphId forward, const StepOptions& options) {
  Graph& graph = step.program[forward];
  const NamedValues named(graph);
  std::vector<Op> reads;
  for (const Anchor& anchor : options.anchors) {
    if (anchor.type != AnchorType::Carried) continue;
    const ValueId input = named.find(anchor.input);
    const VariableId variable = addZeroedVariable(step.program, anchor.input, graph[input].type);
    step.inputs[anchor.input] = {.type = graph[input].type, .variable = variable, .isCarried = true};
    std::erase(graph.parameters, input);
    reads.push_back({.kind = OpKind::VariableRead,
                     .outputs = {input},
                     .attributes = {{"variable", variable.index}},
                     .context = contextBeside({}, "Carry", anchor.input)});
  }
  graph.ops.insert(graph.ops.begin(), reads.begin(), reads.end());
}

}  // namespace tilestep::passes
