#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Replaces the ops of a graph whose results follow from constants alone by those results, which keep their names.
/// Fills stay fills, and large constants neither grow nor multiply by being folded. Takes composites as well as
/// primitives, and removes nothing, so every name can still be asked for.
void fold(Program& program, GraphId graph, const Evaluator& evaluator);

}  // namespace tilestep::passes
