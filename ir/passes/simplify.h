#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Makes the graphs of the program's entry points cheaper: trims convolutions, folds constants, merges chains of
/// movements, shares repeated work within a phase, stage and place, and removes dead ops. Only the trimming can change
/// a bit of a result, by the order of a sum. Run it after decompose. A named value that is still needed keeps its name.
void simplify(Program& program, const Evaluator& evaluator);
/// The same for the graphs that `roots` reach.
void simplify(Program& program, const std::vector<GraphId>& roots, const Evaluator& evaluator);

}  // namespace tilestep::passes
