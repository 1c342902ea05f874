#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Replaces the graph's Call ops, and theirs, by the ops that they run, so that each can be placed, pruned and
/// recomputed by itself and no weight is copied into an argument. Those ops take their call's place unless they have
/// an IPU of their own and it has no stage. Only the outer graph's values keep their names.
void inlineCalls(Program& program, GraphId graph);

}  // namespace tilestep::passes
