#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Rewrites in-place ops and views (see aliases.h) into ops on pure values. No storage may cross a graph's boundary,
/// which `resolveReferences` sees to.
void functionalize(Program& program);

}  // namespace tilestep::passes
