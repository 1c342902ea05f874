#include "emu/lower/collectives/algorithms.h"

namespace tilestep::emu {

/// Each row goes once round the ring, gathering a term at each member.
Rounds ringRounds(std::int64_t size) {
  Rounds plan;
  for (std::int64_t slot = size - 1; slot > 0; --slot) plan.rounds.push_back({{slot, 1}});
  return plan;
}

}  // namespace tilestep::emu
