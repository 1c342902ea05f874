#pragma once

// What PopART refuses although it could run. These apply only with StepOptions::strict, and so have PopART's words.

#include <set>

#include "ir/passes/step_options.h"

namespace tilestep::passes::popart {

/// Takes the model as it is given, and the names of the values that the step needs.
void checkModel(const Program& program, GraphId forward, const std::vector<std::string>& needed,
                const StepOptions& options);

/// `annotated` holds the stages from before pruning.
void checkPrunedModel(const Program& program, const Graph& forward, const std::set<std::int64_t>& annotated,
                      const StepOptions& options);

/// Of a pipeline, once it has its backward pass.
void checkSchedule(const Graph& microBatch, std::int64_t stages, const StepOptions& options);

}  // namespace tilestep::passes::popart
