#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Where a few rows are looked up in a table that is worked out from a constant and some scalars, as a quantised
/// embedding is, looks them up in the constant and works out only those. The old ops are left dead.
void gatherFirst(Program& program, GraphId graph);

}  // namespace tilestep::passes
