#pragma once

#include "ir/passes/main_loops.h"
#include "ir/passes/training/update_rules.h"

namespace tilestep::passes {

/// Counts the elements of the scaled float16 gradients that are near the end of their range. After each update, halves
/// the factor on the loss scale if there were too many, and otherwise doubles it.
void adaptLossScale(Program& program, const RunParts& parts, const StepOptions& options,
                    const OptimizerVariables::ScaleFactor& factor);

}  // namespace tilestep::passes
