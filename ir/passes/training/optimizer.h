#pragma once

#include "ir/passes/main_loops.h"
#include "ir/passes/memory/locator.h"
#include "ir/passes/training/backward.h"

namespace tilestep::passes {

inline bool accumulates(const StepOptions& options) {
  return options.training && (options.training->accumulate || options.innerBatches > 1);
}

/// Updates the weights by their gradients in the micro-batch: accumulation, the sum over replicas, clipping and the
/// rule itself. What happens once per batch goes to `parts.update` if a batch has several micro-batches.
/// Returns whether a pipeline will decide the order of a sum, because several stages add to one accumulator.
bool addOptimizer(Program& program, const RunParts& parts, const Gradients& gradients, const StepOptions& options,
                  OptimizerVariables& variables, const Locator& locator);

}  // namespace tilestep::passes
