#pragma once

#include <functional>

#include "ir/numerics/shape.h"

namespace tilestep::emu {

/// The grain of a loop that may not be cut.
constexpr std::int64_t wholeLoop = 0;

/// The cheapest block that the search finds to cut `loops` into at most `tiles` blocks. Multiples of each loop's grain
/// are tried beside other sizes. The answer depends on the arguments alone.
Shape searchBlock(const Shape& loops, const Ints& grains, std::int64_t tiles,
                  const std::function<double(const Shape&)>& costOf);

/// The cheapest that it finds on the way down from `start`, whose first `fixedLoops` sizes stay.
Shape improveBlock(const Shape& loops, const Ints& grains, std::int64_t tiles, const Shape& start,
                   std::int64_t fixedLoops, const std::function<double(const Shape&)>& costOf);

}  // namespace tilestep::emu
