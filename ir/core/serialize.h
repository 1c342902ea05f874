#pragma once

#include <string>
#include <string_view>

#include "ir/core/program.h"

namespace tilestep {

/// The program as a message of ir/core/program.proto.
std::string serialize(const Program& program);

/// Throws unless the bytes hold a program that verifies, and whose composites are among `operators`.
Program deserializeProgram(std::string_view bytes, std::shared_ptr<const OpTable> operators);

}  // namespace tilestep
