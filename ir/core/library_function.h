#pragma once

#include <functional>
#include <string_view>

#include "ir/core/builder.h"

namespace tilestep {

/// On an elementwise primitive: the name of the library function that it is a step of.
constexpr const char* stepOfAttribute = "step_of";
/// The flag of the step that gives that function's result.
constexpr const char* lastStepFlag = "last_step";

/// Marks the elementwise ops that `emit` makes as the steps of a function, such as "gelu", that the vendor's library
/// has one vertex for. The emulator then charges that vertex's rate in place of theirs. No value changes.
Value asLibraryFunction(Builder& builder, std::string_view name, const std::function<Value()>& emit);

}  // namespace tilestep
