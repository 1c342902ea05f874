#include "emu/lower/collectives/algorithms.h"

namespace tilestep::emu {

/// Half of each row goes each way round, so that both directions of every link are busy.
Rounds opposedRingsRounds(std::int64_t size) {
  Rounds plan;
  for (std::int64_t round = 1; round < size; ++round) {
    plan.rounds.push_back({{.slot = size - round, .shift = 1, .lane = 0}, {.slot = round, .shift = -1, .lane = 1}});
  }
  return plan;
}

}  // namespace tilestep::emu
