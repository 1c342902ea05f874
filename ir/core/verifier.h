#pragma once

#include "ir/core/program.h"

namespace tilestep {

/// The shape rule of a primitive. Throws if the operands or attributes break it.
std::vector<TensorType> inferResultTypes(const Program& program, const Op& op, const std::vector<TensorType>& operands);

/// Throws unless every value is defined once and before its uses, and every op has the types that its rule gives.
void verify(const Program& program);

}  // namespace tilestep
