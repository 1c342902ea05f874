#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// A type of 4 or 2 bits takes a byte for each element. This stores the constants of such types that are only converted
/// with several elements to a byte, and unpacks them where they are read. The old constants are left dead.
void packWeights(Program& program, GraphId graph);

}  // namespace tilestep::passes
