#include "emu/lower/collectives/algorithms.h"

namespace tilestep::emu {

/// Each round sends half of the slots that are left, twice as far as the last. The most bytes thus go the shortest way.
Rounds halvingDoublingRounds(std::int64_t size) {
  Rounds plan;
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    std::vector<Send>& round = plan.rounds.emplace_back();
    for (std::int64_t slot = distance; slot < size; slot += 2 * distance) round.push_back({slot, distance});
  }
  return plan;
}

}  // namespace tilestep::emu
