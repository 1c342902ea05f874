#pragma once

#include "emu/lower/planner/kernel.h"

namespace tilestep::emu {

/// The number of blocks that cover `loops`.
std::int64_t partsOf(const Shape& loops, const Shape& block);

/// What a kernel would cost in turns of one size, each cut into given blocks. Vertices cost what the machine will
/// charge; exchanges are taken to keep every port busy.
class Estimator {
 public:
  Estimator(const Target& target, const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& turn);

  /// `resident`, if given, says of each input whether it needs no exchange, and so no room.
  Plan planOf(const Shape& block, const std::vector<bool>& resident = {}) const;

  /// For ranking blocks: every one that fits the budget is cheaper than any that does not, and among those the
  /// smaller is cheaper.
  double costOf(const Shape& block, const std::vector<bool>& resident = {}) const;

  /// An exchange whose busiest port works for `portCycles`.
  double exchangeCycles(double portCycles) const;

 private:
  struct Estimate {
    double cycles = 0;
    double bytes = 0;
    bool fits = true;
  };

  Estimate estimate(const Shape& block, const std::vector<bool>& resident) const;
  /// To combine `partials` for each of a turn's results, when each tile holds `heldBytes` of them.
  Estimate combining(double heldBytes, std::int64_t partials) const;

  const Target& target_;
  const Kernel& kernel_;
  std::int64_t tiles_;
  Budget budget_;
  Shape turn_;
  std::int64_t termTurns_ = 1;    ///< Along the reduced loops.
  std::int64_t resultTurns_ = 1;  ///< Along the others.
  std::int64_t resultsPerTile_;   ///< Of one turn, if they are spread evenly.
  std::int64_t resultBytes_;      ///< An element of each output.
  Cycles regrouping_;             ///< Before each fetch.
};

}  // namespace tilestep::emu
