#pragma once

#include <map>
#include <set>

#include "emu/lower/graph/fusion_analysis.h"

namespace tilestep::emu {

/// What lowering needs to know about a graph before it walks it. Positions are indices of ops.
struct GraphAnalysis {
  Fusions fusions;
  /// By value: the position at which it is last read. Results are read at the end; -1 if nothing reads it.
  Ints lastUse;
  /// For the first result of each Sort: how many of the leading columns of either result are read.
  std::map<ValueId, std::int64_t> sortedColumns;
  /// The positions of the ops that read or write each variable, themselves or in their graphs.
  std::map<VariableId, std::vector<std::size_t>> accesses;
  /// In this graph and those that it calls.
  std::set<VariableId> written;
  /// The Call ops that name this graph.
  std::int64_t callSites = 0;
};

/// For every graph that the entry points reach.
std::map<GraphId, GraphAnalysis> analyse(const Program& program);

}  // namespace tilestep::emu
