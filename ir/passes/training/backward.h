#pragma once

#include <optional>

#include "ir/passes/training/update_rules.h"

namespace tilestep::passes {

/// Each trained weight with its gradient, in the order in which the model reads them.
using Gradients = std::vector<std::pair<VariableId, ValueId>>;

struct BackwardPass {
  /// In a pipeline that turns at stage L, the gradients of stage s are in stage 2L - s.
  std::optional<std::int64_t> lossStage;
  /// Their gradients are the graph's last results, where they stay while other passes rebuild it.
  std::vector<VariableId> weights;

  Gradients gradientsIn(const Graph& graph) const;
};

/// Adds the backward pass of a placed model. The gradients of weights, and those that are anchored, get their names.
BackwardPass addBackwardPass(Program& program, GraphId graph, const StepOptions& options,
                             OptimizerVariables& variables);

}  // namespace tilestep::passes
