#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// A composite widens its 16-bit operands first and rounds its results last. This brings those conversions next to the
/// arithmetic, so that data moves in the narrow type and the conversions can be fused. It changes no bit.
void narrowMovements(Program& program, GraphId graph);

}  // namespace tilestep::passes
