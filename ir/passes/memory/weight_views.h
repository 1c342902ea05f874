#pragma once

#include <set>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Whether the op only rearranges its operands, and so costs nothing to repeat.
bool onlyMoves(const Program& program, const Graph& graph, const Op& op);

/// Makes each view of these variables, such as a transposed weight, again in every period that reads it. Otherwise it
/// would keep a weight on the chip from one period to the next, or put it in a pipeline's stash.
void repeatViews(Program& program, GraphId microBatch, const std::set<VariableId>& variables,
                 const StepOptions& options);

}  // namespace tilestep::passes
