#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Copies each value, once, to every other IPU that uses it. The graph has no parameters or results.
void insertCopies(Program& program, GraphId graph);

/// The same for a graph whose ops have stages, so that it can be skewed: a value moves on by one stage per copy, and
/// waits in a ring, its stash, until a later stage on the same IPU restores it. Constants and variables are not kept,
/// but read afresh in each stage. With `nameRestored`, what is restored gets PopART's name for it.
void insertCopiesAndStashes(Program& program, GraphId graph, const Ints& ipuOfStage, bool nameRestored);

}  // namespace tilestep::passes
