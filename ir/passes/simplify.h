#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Makes the graphs of the program's entry points cheaper without changing a bit of any result: folds constants, merges
/// chains of movements, shares repeated work within a phase, stage and place, and removes dead ops. Run it after
/// decompose. A named value that is still needed keeps its name.
void simplify(Program& program, const Evaluator& evaluator);

}  // namespace tilestep::passes
