#include "emu/lower/exchange/schedule.h"

namespace tilestep::emu {

void greedySchedule(Timetable& timetable) {
  // How many of a box's waiting messages are searched for one whose sender is free. More tightens a schedule little.
  constexpr std::size_t lookahead = 48;
  stagger(timetable);
  // The search reads only senders, so it has a dense copy of them, in which each box's waiting ones start at `first`.
  std::vector<std::int32_t> senders;
  std::vector<std::size_t> first;
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
    first.push_back(senders.size());
    for (const Message& message : timetable.waiting(box)) senders.push_back(message.sender);
  }
  serveFirstFree(timetable, [&](std::int64_t box) {
    const std::span waiting =
        std::span(senders).subspan(first[box]++, std::min(timetable.waiting(box).size(), lookahead));
    const Cycles now = timetable.listenersFree(box);
    std::size_t chosen = 0;
    Cycles start = timetable.senderFree({.sender = waiting[0]});
    for (std::size_t other = 1; other < waiting.size() && start > now; ++other) {
      const Cycles free = timetable.senderFree({.sender = waiting[other]});
      chosen = free < start ? other : chosen;
      start = std::min(start, free);
    }
    std::swap(waiting[0], waiting[chosen]);
    timetable.place(box, chosen);
  });
}

}  // namespace tilestep::emu
