#include "emu/lower/collectives/algorithms.h"

namespace tilestep::emu {

/// Each row starts at the far side of the ring and comes both ways round, in half the rounds.
Rounds meetInMiddleRounds(std::int64_t size) {
  Rounds plan;
  for (std::int64_t distance = size / 2; distance > 0; --distance) {
    plan.rounds.push_back({{distance, 1}});
    if (2 * distance < size) plan.rounds.back().push_back({size - distance, -1});
  }
  return plan;
}

}  // namespace tilestep::emu
