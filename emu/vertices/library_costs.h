#pragma once

#include <string_view>

#include "emu/vertices/function_costs.h"

namespace tilestep::emu {

/// A step that takes no instruction. If it is the last, the loop is still set up as a unary one, and loads and stores.
constexpr FunctionCost noInstruction{.setUp = 19, .alone = 2, .inRegisters = 0};

/// For a function of ir/core/library_function.h. Nothing if the library has no vertex of that name for the type.
std::optional<FunctionCost> costOfLibraryFunction(std::string_view name, DType dtype);

}  // namespace tilestep::emu
