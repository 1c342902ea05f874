// A collective algorithm and an exchange schedule of one's own.

#include <tilestep/strategies.h>

#include <algorithm>

namespace {

using tilestep::emu::Message;
using tilestep::emu::Rounds;
using tilestep::emu::Timetable;

/// Halving and doubling with four where that has two: half the rounds, each to three members.
Rounds quartering(std::int64_t size) {
  Rounds plan;
  for (std::int64_t step = 1; step < size; step *= 4) {
    auto& round = plan.rounds.emplace_back();
    for (std::int64_t slot = step; slot < size; slot += step) {
      if (const std::int64_t shift = slot % (4 * step); shift > 0) round.push_back({slot, shift});
    }
  }
  return plan;
}

/// One box after another, each with its longest message first.
void longestFirst(Timetable& timetable) {
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
    std::ranges::stable_sort(timetable.waiting(box), std::greater(), &Message::cycles);
    while (!timetable.waiting(box).empty()) timetable.place(box, 0);
  }
}

}  // namespace

void tilestepStrategies(tilestep::Strategies& strategies) {
  strategies.algorithms["quartering"] = quartering;
  strategies.schedules["longest-first"] = longestFirst;
}
