#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Replaces the ops of a graph whose results follow from constants alone by those results, which keep their names.
/// Fills stay fills, and no constant grows by being folded. Takes composites as well as primitives.
void fold(Program& program, GraphId graph, const Evaluator& evaluator);

}  // namespace tilestep::passes
