#pragma once

#include "ir/passes/pipeline.h"

namespace tilestep {

/// From any front end's model or program to one of primitives, which an Executable runs.
passes::Step compile(passes::Source source, const RunOptions& options, const passes::Watch& watch = {});

}  // namespace tilestep
