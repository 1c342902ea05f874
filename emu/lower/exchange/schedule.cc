#include "emu/lower/exchange/schedule.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "emu/lower/choices.h"

namespace tilestep::emu {
namespace {

Choices<ExchangeSchedule>& schedules() {
  static Choices<ExchangeSchedule> all(
      "exchange.schedule",
      {{"greedy", greedySchedule}, {"lock-step", lockStepSchedule}, {"in-order", inOrderSchedule}});
  return all;
}

Cycles earliestStart(const std::vector<Cycles>& ends, const std::vector<PortUse>& uses) {
  Cycles start;
  for (std::size_t tile = 0; tile < uses.size(); ++tile) start = std::max(start, ends[tile] - uses[tile].begin);
  return start;
}

void claim(std::vector<Cycles>& ends, const std::vector<PortUse>& uses, Cycles start) {
  for (std::size_t tile = 0; tile < uses.size(); ++tile) {
    if (uses[tile].end > 0_cycles) ends[tile] = start + uses[tile].end;
  }
}

}  // namespace

void registerExchangeSchedule(const std::string& name, ExchangeSchedule schedule) {
  schedules().add(name, std::move(schedule));
}

ExchangeSchedule scheduleNamed(const std::string& name) { return schedules().named(name); }

void scheduleMessages(TransferPlan& plan, const Target& target, bool paired) {
  const ExchangeSchedule schedule = scheduleNamed(target.exchange.schedule);
  Timetable timetable(plan.messages, plan.deliveries, target.tile.count, paired);
  try {
    schedule(timetable);
    for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
      if (!timetable.waiting(box).empty()) throw Error("box {} still has messages waiting", box);
    }
  } catch (const std::exception& error) {
    throw Error("the exchange schedule '{}' is at fault: {}", target.exchange.schedule, error.what());
  }
  plan.sending.resize(target.tile.count);
  plan.receiving.assign(target.tile.count, {});
  for (std::int32_t tile = 0; tile < target.tile.count; ++tile) plan.sending[tile] = timetable.sending(tile);
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
    for (const std::int32_t tile : timetable.listeners(box)) plan.receiving[tile] = timetable.listening(box);
    plan.duration = std::max(plan.duration, timetable.listenersFree(box));
  }
}

void stagger(Timetable& timetable) {
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) {
    const std::span<Message> messages = timetable.waiting(box);
    std::ranges::rotate(messages, messages.begin() + box % std::ssize(messages));
  }
}

void serveFirstFree(Timetable& timetable, const std::function<void(std::int64_t box)>& placeOne) {
  using Turn = std::pair<Cycles, std::int64_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) turns.emplace(0_cycles, box);
  while (!turns.empty()) {
    const std::int64_t box = turns.top().second;
    turns.pop();
    placeOne(box);
    if (!timetable.waiting(box).empty()) turns.emplace(timetable.listenersFree(box), box);
  }
}

Cycles PortTimeline::add(const TransferPlan& plan, const std::vector<PortTimeline*>& senders) {
  Cycles start = earliestStart(receiveEnd_, plan.receiving);
  for (const PortTimeline* const sender : senders) {
    start = std::max(start, earliestStart(sender->sendEnd_, plan.sending));
  }
  claim(receiveEnd_, plan.receiving, start);
  for (PortTimeline* const sender : senders) claim(sender->sendEnd_, plan.sending, start);
  return start;
}

}  // namespace tilestep::emu
