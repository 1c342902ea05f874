#pragma once

#include <optional>

#include "ir/numerics/elementwise.h"

namespace tilestep::emu {

/// What an elementwise function costs a worker, in issues. A vector is `lanesOf` its operand type.
struct FunctionCost {
  std::int64_t setUp;        ///< Of a vertex that applies it.
  std::int64_t alone;        ///< For each vector, with its loads and its store.
  std::int64_t inRegisters;  ///< For each vector, as a step of a longer expression.
};

/// `first` and `second` are the values of those operands that are constants.
FunctionCost costOf(const ElementwiseFunction& function, std::optional<double> first = {},
                    std::optional<double> second = {});

}  // namespace tilestep::emu
