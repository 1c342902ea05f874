#include "emu/lower/exchange/schedule.h"

#include <algorithm>
#include <bit>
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
  // A tournament, in which each node holds the least turn below it. A turn has the cycle above the box's number, so
  // that a match takes no branch.
  constexpr std::uint64_t finished = -1;
  const std::uint64_t leaves = std::bit_ceil<std::uint64_t>(timetable.boxes());
  std::vector<std::uint64_t> turns(2 * leaves, finished);
  const auto enter = [&](std::uint64_t box, std::uint64_t turn) {
    for (std::uint64_t node = leaves + box; node > 0; node /= 2) {
      turns[node] = turn;
      turn = std::min(turn, turns[node ^ 1U]);
    }
  };
  for (std::int64_t box = 0; box < timetable.boxes(); ++box) enter(box, box);
  while (turns[1] != finished) {
    const auto box = static_cast<std::int64_t>(turns[1] & (leaves - 1));
    placeOne(box);
    enter(box, timetable.waiting(box).empty() ? finished : timetable.listenersFree(box).count() * leaves + box);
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
