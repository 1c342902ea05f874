#include "emu/lower/exchange/schedule.h"

namespace tilestep::emu {

void lockStepSchedule(Timetable& timetable) {
  stagger(timetable);
  // Every box's first message gets a round, then every box's second, and so on: the one after its ports' last.
  std::vector<Ints> boxesByRound;
  std::vector<std::size_t> nextOfBox(timetable.boxes()), nextOfBus(timetable.tiles());
  Ints open = range(timetable.boxes());
  for (std::size_t turn = 0; !open.empty(); ++turn) {
    for (const std::int64_t box : open) {
      const std::int64_t bus = timetable.busOf(timetable.waiting(box)[turn]);
      const std::size_t round = std::max(nextOfBox[box], bus == Message::self ? 0 : nextOfBus[bus]);
      if (round == boxesByRound.size()) boxesByRound.emplace_back();
      boxesByRound[round].push_back(box);
      nextOfBox[box] = round + 1;
      if (bus != Message::self) nextOfBus[bus] = round + 1;
    }
    std::erase_if(open, [&](std::int64_t box) { return timetable.waiting(box).size() == turn + 1; });
  }

  Cycles end;
  for (const Ints& boxes : boxesByRound) {
    const Cycles start = end;
    for (const std::int64_t box : boxes) end = std::max(end, timetable.place(box, 0, start));
  }
}

}  // namespace tilestep::emu
