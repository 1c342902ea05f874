#pragma once

#include "emu/lower/planner/kernel_lowering.h"

namespace tilestep::emu {

/// A Custom primitive of `graph`: a user's vertex, cut over the tiles by its own cost function.
std::vector<View> lowerCustom(KernelLowering& kernels, const Program& program, const Graph& graph, const Op& op,
                              const std::vector<View>& operands);

}  // namespace tilestep::emu
