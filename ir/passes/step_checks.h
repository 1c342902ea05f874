#pragma once

// The reasons for which buildStep refuses a model. Programs test the first words of these messages, which are PopART's.

#include <set>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

void checkOptions(const StepOptions& options);

/// These two take the placed forward graph, the first before it is pruned and the second after.
void checkLossAndRecomputation(const Graph& forward, const StepOptions& options);
void checkPrunedModel(const Program& program, const Graph& forward, const StepOptions& options);

/// The stages that the graph's ops name.
std::set<std::int64_t> stagesOf(const Graph& graph);

/// `annotated` holds the stages from before pruning.
void checkPipeline(const Program& program, const Graph& forward, const std::set<std::int64_t>& annotated,
                   const StepOptions& options);
void checkPipelineDepth(std::int64_t stages, const StepOptions& options);
void checkAnchoredStashes(const Graph& microBatch, const StepOptions& options);

}  // namespace tilestep::passes
