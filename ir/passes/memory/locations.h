#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/passes/memory/locator.h"

namespace tilestep::passes {

/// The variables that are not simply whole and on the compute tiles.
using LocatedVariables = std::map<VariableId, Whereabouts>;

/// Looks up those of the `candidates` that the graphs use. Only the ones that are equal on the replicas that share
/// them can be sharded, so not those in `diverging`.
LocatedVariables locateVariables(const Program& program, const std::vector<GraphId>& graphs,
                                 const std::set<VariableId>& candidates, const std::set<VariableId>& diverging,
                                 const Locator& locator);

/// Leaves one read of a located variable in each period that uses it, just before the first use, and one write, on the
/// tiles that the location names. What was read or written at most `residence` periods ago is used as it is.
void accessOncePerPeriod(Program& program, GraphId graph, const LocatedVariables& located, std::int64_t residence);

/// Gives each variable that is off the chip a remote buffer, and turns its reads and writes into loads and stores.
void moveVariablesOffChip(Program& program, const std::vector<GraphId>& graphs, const LocatedVariables& located);

/// Copies each value to the other tile set before an op there reads it.
void insertHandOvers(Program& program, GraphId graph);

}  // namespace tilestep::passes
