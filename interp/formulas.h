#pragma once

#include <vector>

#include "ir/core/program.h"
#include "ir/numerics/elementwise.h"

namespace tilestep::interp {

/// Elementwise functions of one shape, each of which still rounds its own result.
struct Formula {
  struct Step {
    ElementwiseFunction function;
    /// An index among the formula's operands, or -1 - i for the value of step i.
    std::array<std::int64_t, 3> operands{0, 1, 2};
  };
  std::vector<Step> steps;
};

/// What an elementwise op computes, given the types of its last operand and of its result.
Formula formulaOf(const Op& op, DType operandType, DType resultType);

/// Moves each elementwise op into the one that alone reads it, so that their values need not pass through memory. The
/// ops then no longer obey the IR's rules, which is why this is no pass.
void joinElementwiseOps(Graph& graph);

}  // namespace tilestep::interp
