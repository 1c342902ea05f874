#pragma once

#include "ir/passes/step.h"

namespace tilestep::passes {

/// Makes a variable of each input that an anchor is carried to. addAnchors writes them.
void holdCarriedInputs(Step& step, GraphId forward, const StepOptions& options);

}  // namespace tilestep::passes
