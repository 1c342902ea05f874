#pragma once

#include <string>
#include <string_view>

#include "ir/core/program.h"

namespace tilestep {

/// The program as a message of ir/core/program.proto.
std::string serialize(const Program& program);

/// Throws unless the bytes hold a program that verifies.
Program deserializeProgram(std::string_view bytes);

}  // namespace tilestep
