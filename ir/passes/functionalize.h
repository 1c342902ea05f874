#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Rewrites in-place ops and views (see Composite::writes and isView) into ops on pure values.
///
/// Before this pass a value names storage: every use, a graph's results included, sees what was last written to it
/// through any alias. Storage never crosses a graph's boundary, so an operand that a callee is to change is returned
/// by the callee and written by the caller.
void functionalize(Program& program);

}  // namespace tilestep::passes
