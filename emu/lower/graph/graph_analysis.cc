#include "emu/lower/graph/graph_analysis.h"

#include <algorithm>

namespace tilestep::emu {
namespace {

Ints lastUses(const Graph& graph, const Fusions& fusions) {
  Ints last(graph.values.size(), -1);
  for (const std::int64_t position : range(std::ssize(graph.ops))) {
    const Ints& roots = fusions.roots[position];
    for (const ValueId id : graph.ops[position].inputs) {
      last[id.index] = std::max(last[id.index], roots.empty() ? position : roots.back());
    }
  }
  for (const ValueId id : graph.results) last[id.index] = std::ssize(graph.ops);
  return last;
}

std::map<ValueId, std::int64_t> sortedColumns(const Graph& graph) {
  std::map<ValueId, ValueId> firstResults;
  std::map<ValueId, std::int64_t> columns;
  const auto read = [&](ValueId id, const Op* reader) {
    if (!firstResults.contains(id)) return;
    std::int64_t count = graph[id].type.shape[1];
    if (reader != nullptr && reader->kind == OpKind::Slice && reader->attributes.ints("steps")[1] == 1) {
      count = reader->attributes.ints("starts")[1] + reader->attributes.ints("sizes")[1];
    }
    std::int64_t& most = columns.at(firstResults.at(id));
    most = std::max(most, count);
  };
  for (const Op& op : graph.ops) {
    for (const ValueId id : op.inputs) read(id, &op);
    if (op.kind != OpKind::Sort) continue;
    for (const ValueId id : op.outputs) firstResults[id] = op.outputs[0];
    columns[op.outputs[0]] = 1;
  }
  for (const ValueId id : graph.results) read(id, nullptr);
  return columns;
}

}  // namespace

std::map<GraphId, GraphAnalysis> analyse(const Program& program) {
  std::map<GraphId, GraphAnalysis> all;
  for (const GraphId id : calleesFirst(program)) {
    const Graph& graph = program[id];
    GraphAnalysis& analysis = all[id];
    analysis.fusions = findFusions(graph);
    analysis.lastUse = lastUses(graph, analysis.fusions);
    analysis.sortedColumns = sortedColumns(graph);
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
