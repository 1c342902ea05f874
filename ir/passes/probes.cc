#include "ir/passes/probes.h"

namespace tilestep::passes {

void markProbes(Program& program) {
  std::int64_t next = 0;
  for (Graph& graph : program.graphs) {
    for (const Op& op : graph.ops) {
      const bool computes = op.kind != OpKind::Constant && op.kind != OpKind::Copy && !isEffect(op.kind);
      const bool onlyMoves = isMovement(op.kind) || isControlFlow(op.kind);
      for (const ValueId output : op.outputs) {
        ValueInfo& value = graph[output];
        value.probe = computes && (!onlyMoves || !value.name.empty()) ? ProbeId{next++} : ProbeId{};
      }
    }
  }
}

std::map<ProbeId, double> probeCounts(const Program& program, GraphId root) {
  std::map<ProbeId, double> counts;
  std::map<GraphId, double> runs{{root, 1}};
  const std::vector<GraphId> graphs = calleesFirst(program, {root});
  for (auto id = graphs.rbegin(); id != graphs.rend(); ++id) {
    const Graph& graph = program[*id];
    for (const Op& op : graph.ops) {
      for (const GraphId callee : op.graphs) runs[callee] += runs[*id] * op.attributes.integer("trips", 1);
      for (const ValueId output : op.outputs) {
        if (graph[output].probe) counts[graph[output].probe] += runs[*id];
      }
    }
  }
  return counts;
}

}  // namespace tilestep::passes
