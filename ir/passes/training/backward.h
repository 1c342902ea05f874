#pragma once

#include <optional>

#include "ir/passes/training/update_rules.h"

namespace tilestep::passes {

/// Adds the backward pass of a placed model. The gradients of weights, and those that are anchored, get their names.
/// In a pipeline that turns at stage L, the gradients of stage s are in stage 2L - s; it returns L.
std::optional<std::int64_t> addBackwardPass(Program& program, GraphId graph, const StepOptions& options,
                                            OptimizerVariables& variables);

}  // namespace tilestep::passes
