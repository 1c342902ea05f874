#pragma once

#include <string>

#include "ir/core/program.h"

namespace tilestep {

/// A listing for people, one op to a line.
std::string toText(const Program& program);
std::string toText(const Program& program, GraphId graph);

}  // namespace tilestep
