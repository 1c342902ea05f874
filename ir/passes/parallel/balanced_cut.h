#pragma once

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Cuts the graph's ops, sources aside, into one run per IPU, and returns where each run after the first starts.
/// A pipeline's runs take about equal time. Otherwise sharding serves to fit the model, so weights count as much.
/// With fewer ops than IPUs, the last IPUs get none.
Ints balancedCuts(const Program& program, GraphId graph, const StepOptions& options);

}  // namespace tilestep::passes
