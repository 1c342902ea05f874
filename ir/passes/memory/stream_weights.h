#pragma once

#include <set>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Moves a graph's large constants, and the variables in `readOnly`, to streaming memory. They are loaded in rounds of
/// at most `options.streamedBytes`. IO tiles load the next round while this one is in use. Of a table that is only
/// looked up in, just the rows that are wanted are loaded.
void streamWeights(Program& program, GraphId graph, const std::set<VariableId>& readOnly, const StepOptions& options);

}  // namespace tilestep::passes
