#include "emu/machine/agenda.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tilestep::emu {

Agenda::Agenda(const sc_core::sc_module_name& name, const Timebase& time, FaultKeeper& faults)
    : sc_module(name), time_(time), faults_(faults) {
  SC_HAS_PROCESS(Agenda);
  SC_METHOD(act);
  sensitive << due_;
  dont_initialize();
}

bool Agenda::isLater(const Item& one, const Item& other) {
  return std::tie(one.slot, one.number) > std::tie(other.slot, other.number);
}

void Agenda::add(Slot slot, std::function<void()> action) {
  if (!isActing_ && (heap_.empty() || slot.cycle < heap_.front().slot.cycle)) due_.notify(time_.until(slot.cycle));
  heap_.push_back({slot, added_++, std::move(action)});
  std::ranges::push_heap(heap_, isLater);
}

void Agenda::describe(Snapshot& snapshot) const {
  std::vector<Slot> slots;
  for (const Item& item : heap_) {
    if (item.slot.phase != Phase::Settled) slots.push_back(item.slot);
  }
  std::ranges::sort(slots);
  snapshot.note(std::ssize(slots));
  for (const auto& [cycle, phase, rank] : slots) {
    snapshot.noteTime(cycle);
    snapshot.note(static_cast<std::int64_t>(phase));
    describeRank(snapshot, rank);
  }
}

void Agenda::act() {
  faults_.guard([&] {
    isActing_ = true;
    while (!heap_.empty() && heap_.front().slot.cycle == time_.now() &&
           !sc_core::sc_pending_activity_at_current_time()) {
      std::ranges::pop_heap(heap_, isLater);
      const std::function<void()> action = std::move(heap_.back().action);
      heap_.pop_back();
      action();
    }
    isActing_ = false;
    if (!heap_.empty()) due_.notify(time_.until(heap_.front().slot.cycle));
  });
}

}  // namespace tilestep::emu
