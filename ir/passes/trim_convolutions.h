#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Removes two kinds of wasted work from a graph of primitives, both common in gradients. A convolution does not
/// compute results that are only sliced away. One whose input has zeros between its elements, as a transposed
/// convolution's has, becomes one smaller convolution for each phase of its result. The old ops are left dead.
void trimConvolutions(Program& program, GraphId graph);

}  // namespace tilestep::passes
