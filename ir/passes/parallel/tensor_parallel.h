#pragma once

#include <set>

#include "ir/passes/step.h"

namespace tilestep::passes {

/// Gives each replica's work to a team of `members` replicas, which split its large products and what lies between
/// them. `graphs` hold only primitives, and have no parameters. Variables and streams are split as their readers want.
/// Returns the variables that it made of constants. Throws if it can split nothing.
std::set<VariableId> splitOverTeams(Step& step, const std::vector<GraphId>& graphs, std::int64_t members,
                                    Partials partials);

}  // namespace tilestep::passes
