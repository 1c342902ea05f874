#include "emu/lower/collectives/algorithms.h"

namespace tilestep::emu {

/// One round, in which every member sends straight to every other.
Rounds broadcastRounds(std::int64_t size) {
  Rounds plan{.rounds = {{}}, .reducesLocally = true};
  for (std::int64_t slot = 1; slot < size; ++slot) plan.rounds[0].push_back({slot, slot});
  return plan;
}

}  // namespace tilestep::emu
