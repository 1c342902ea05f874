#pragma once

#include <map>

#include "emu/lower/planner/kernel.h"

namespace tilestep::emu {

/// Finds plans, and remembers them for equal kernels.
class PlanSearch {
 public:
  explicit PlanSearch(const Target& target) : target_(target) {}

  /// The cheapest plan that is found within the budget, if every operand has to be fetched; or else the smallest.
  const Plan& within(const Kernel& kernel, std::int64_t tiles, Budget budget);

  /// A block that is about as quick as `block` and sums alike, but cuts across fewer of the blocks that hold
  /// the first input, if the kernel follows that.
  Shape aligned(const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& block);

 private:
  /// The best cut of turns of one size.
  Plan cut(const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& turn) const;
  Plan squeeze(const Kernel& kernel, std::int64_t tiles, Budget budget, const Plan& unbounded) const;

  const Target& target_;
  std::map<std::tuple<std::string, Ints, Budget>, Plan> plans_;
  std::map<std::tuple<std::string, Ints, Budget, Shape, Shape>, Shape> alignedBlocks_;
};

}  // namespace tilestep::emu
