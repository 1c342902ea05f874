#include "emu/lower/exchange/schedule.h"

namespace tilestep::emu {

void greedySchedule(Timetable& timetable) {
  // How many of a box's waiting messages are searched for one whose sender is free. More tightens a schedule little.
  constexpr std::size_t lookahead = 48;
  stagger(timetable);
  serveFirstFree(timetable, [&](std::int64_t box) {
    const std::span<const Message> waiting = timetable.waiting(box);
    const Cycles now = timetable.listenersFree(box);
    std::size_t chosen = 0;
    Cycles start = timetable.senderFree(waiting[0]);
    for (std::size_t other = 1; other < std::min(waiting.size(), lookahead) && start > now; ++other) {
      const Cycles free = timetable.senderFree(waiting[other]);
      chosen = free < start ? other : chosen;
      start = std::min(start, free);
    }
    timetable.place(box, chosen);
  });
}

}  // namespace tilestep::emu
