#include "emu/lower/graph/graph_analysis.h"

#include <algorithm>

namespace tilestep::emu {
namespace {

/// A vertex has only so many registers.
constexpr std::int64_t maxFusedOps = 32;

bool runTogether(const OpContext& lhs, const OpContext& rhs) {
  return lhs.place() == rhs.place() && lhs.stage == rhs.stage && lhs.phase == rhs.phase;
}

/// Whether moving work past the op would change what overlaps with what.
bool ordersTime(OpKind kind) {
  return isTransfer(kind) || isControlFlow(kind) || isCollective(kind) || kind == OpKind::Copy;
}

/// An elementwise op is fused if all that reads it is in one vertex. Going backwards, its readers' vertices are known.
void fuse(const Graph& graph, GraphAnalysis& analysis) {
  constexpr std::int64_t unread = -1, several = -2;
  const std::int64_t end = std::ssize(graph.ops);
  Ints readingRoot(graph.values.size(), unread), fusedOps(end, 0);
  analysis.root.resize(end);
  analysis.lastUse.assign(graph.values.size(), -1);
  for (const ValueId id : graph.results) {
    readingRoot[id.index] = several;
    analysis.lastUse[id.index] = end;
  }
  for (std::int64_t position = end, horizon = end; position-- > 0;) {
    const Op& op = graph.ops[position];
    if (ordersTime(op.kind)) horizon = position;
    std::int64_t root = isElementwise(op.kind) ? readingRoot[op.outputs[0].index] : several;
    const bool fuses = root >= 0 && root < horizon && isElementwise(graph.ops[root].kind) &&
                       runTogether(op.context, graph.ops[root].context) && fusedOps[root] < maxFusedOps;
    if (!fuses) root = position;
    ++fusedOps[root];
    analysis.root[position] = root;
    for (const ValueId id : op.inputs) {
      std::int64_t& reader = readingRoot[id.index];
      reader = reader == unread || reader == root ? root : several;
      analysis.lastUse[id.index] = std::max(analysis.lastUse[id.index], root);
    }
  }
}

}  // namespace

std::map<GraphId, GraphAnalysis> analyse(const Program& program) {
  std::map<GraphId, GraphAnalysis> all;
  for (const GraphId id : calleesFirst(program)) {
    const Graph& graph = program[id];
    GraphAnalysis& analysis = all[id];
    fuse(graph, analysis);
    for (std::size_t position = 0; position < graph.ops.size(); ++position) {
      const Op& op = graph.ops[position];
      if (op.kind == OpKind::VariableRead || op.kind == OpKind::VariableWrite) {
        analysis.accesses[op.variable()].push_back(position);
      }
      if (op.kind == OpKind::VariableWrite) analysis.written.insert(op.variable());
      for (const GraphId callee : op.graphs) {
        GraphAnalysis& inner = all.at(callee);
        if (op.kind == OpKind::Call) ++inner.callSites;
        for (const auto& [variable, positions] : inner.accesses) analysis.accesses[variable].push_back(position);
        analysis.written.insert(inner.written.begin(), inner.written.end());
      }
    }
  }
  return all;
}

}  // namespace tilestep::emu
