#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Cuts each matrix product that is annotated so into products that run in turn, and joins or sums their results. The
/// annotation stays on a join, by which the optimizer knows a gradient that comes in slices.
void serializeProducts(Program& program, GraphId graph);

}  // namespace tilestep::passes
