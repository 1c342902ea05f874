#pragma once

#include "ir/passes/main_loops.h"
#include "ir/passes/training/update_rules.h"

namespace tilestep::passes {

inline bool accumulates(const StepOptions& options) {
  return options.training && (options.training->accumulate || options.innerBatches > 1);
}

/// Updates every weight whose gradient the micro-batch names: accumulation, the sum over replicas, clipping and the
/// rule itself. What happens once per batch goes to `parts.update` if a batch has several micro-batches.
void addOptimizer(Program& program, const RunParts& parts, const StepOptions& options, OptimizerVariables& variables);

}  // namespace tilestep::passes
