#include "emu/lower/exchange/schedule.h"

namespace tilestep::emu {

void inOrderSchedule(Timetable& timetable) {
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
    std::ranges::stable_sort(timetable.waiting(box), {}, &Message::sender);
  }
  serveFirstFree(timetable, [&](std::int64_t box) { timetable.place(box, 0); });
}

}  // namespace tilestep::emu
