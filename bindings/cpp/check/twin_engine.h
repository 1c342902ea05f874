#pragma once

#include <memory>

#include "ir/core/engine.h"

namespace tilestep {

/// Repeats each run of `engine`, which runs `program`, on an interpreter that runs `reference`. Throws Disagreement if
/// their outputs or variables differ. The two programs' streams, variables and remote buffers are matched by name.
std::unique_ptr<Engine> makeTwinEngine(std::unique_ptr<Engine> engine, const Program& program, Program reference);

}  // namespace tilestep
