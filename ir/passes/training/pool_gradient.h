#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Whether a WindowReduce takes the largest or smallest of a few adjacent elements, as the pools of most networks do.
bool isSmallExtremumWindow(const Op& op, const Shape& operand);

/// The gradient of such an op's operand `x`, from its result `y` and the gradient of that. Ties share it equally.
Value extremumWindowGradient(const Op& op, Value x, Value y, Value g);

}  // namespace tilestep::passes
