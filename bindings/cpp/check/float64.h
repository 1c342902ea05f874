#pragma once

#include "ir/core/program.h"

namespace tilestep {

/// Makes the program compute in float64 wherever it did in a narrower arithmetic float. Streams keep their types.
void widenToFloat64(Program& program);

}  // namespace tilestep
