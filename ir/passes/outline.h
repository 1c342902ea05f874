#pragma once

#include <string>
#include <vector>

#include "ir/core/program.h"

namespace tilestep::passes {

/// Moves each run of neighbouring ops that have the same entry in `callees` into a graph of that name, and calls it.
/// An op whose entry is empty stays. The graph has no parameters or results.
void outline(Program& program, GraphId graph, const std::vector<std::string>& callees);

}  // namespace tilestep::passes
