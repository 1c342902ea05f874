#pragma once

// The reasons for which no step can be made of a model.

#include <set>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

void checkOptions(const StepOptions& options);

/// Takes the placed forward graph, before it is pruned.
void checkLossAndRecomputation(const Graph& forward, const StepOptions& options);
/// Takes it after.
void checkPipeline(const Program& program, const Graph& forward);

/// The stages that the graph's ops name.
std::set<std::int64_t> stagesOf(const Graph& graph);

}  // namespace tilestep::passes
