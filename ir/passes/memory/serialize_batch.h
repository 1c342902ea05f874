#pragma once

#include "ir/passes/step.h"

namespace tilestep::passes {

/// Cuts the inputs of a micro-batch along their first axis, and runs what follows from them a slice at a time, in
/// *stretches*: all of a stretch for one slice, and then for the next. A stretch ends where an op needs every slice,
/// and at the boundaries that the options name. The graph is left with primitives only.
void serializeBatch(Step& step, GraphId microBatch, const StepOptions& options);

}  // namespace tilestep::passes
