#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// A Dot or Conv whose two operands were widened from float8 takes them as they were. Widening is exact, so this
/// changes no term of its sums. The old ops are left dead.
void narrowFloat8Products(Program& program, GraphId graph);

}  // namespace tilestep::passes
