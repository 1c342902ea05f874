#include "emu/lower/exchange/schedule.h"

#include <algorithm>
#include <queue>

namespace tilestep::emu {
namespace {

/// How many of a box's waiting messages are searched for one whose sender is free. More tightens a schedule little.
constexpr std::int64_t lookahead = 48;

void claim(PortUse& port, const Message& message) {
  port.begin = std::min(port.begin, message.start);
  port.end = message.start + message.cycles;
  port.busy += message.cycles;
}

}  // namespace

// List scheduling: whichever box's listeners are free first take the message whose sender is free first.
void scheduleMessages(TransferPlan& plan, std::int64_t tileCount, bool paired) {
  plan.sending.assign(tileCount, {});
  plan.receiving.assign(tileCount, {});
  const auto busOf = [&](const Message& message) -> PortUse& {
    return plan.sending[message.sender - (paired ? message.sender % 2 : 0)];
  };
  const auto senderFree = [&](const Message& message) {
    return message.sender == Message::self ? 0_cycles : busOf(message).end;
  };

  using Turn = std::pair<Cycles, std::int64_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  std::vector<PortUse> listening(plan.deliveries.size());
  Ints next;
  for (const Delivery& delivery : plan.deliveries) {
    // Boxes that draw on the same senders start at different ones.
    const auto first = plan.messages.begin() + delivery.firstMessage, end = plan.messages.begin() + delivery.endMessage;
    std::rotate(first, first + std::ssize(next) % (end - first), end);
    turns.emplace(0_cycles, std::ssize(next));
    next.push_back(delivery.firstMessage);
  }

  while (!turns.empty()) {
    const auto [now, box] = turns.top();
    turns.pop();
    const std::int64_t end = plan.deliveries[box].endMessage, searchEnd = std::min(end, next[box] + lookahead);
    std::int64_t chosen = next[box];
    Cycles start = senderFree(plan.messages[chosen]);
    for (std::int64_t other = chosen + 1; other < searchEnd && start > now; ++other) {
      if (const Cycles free = senderFree(plan.messages[other]); free < start) {
        chosen = other;
        start = free;
      }
    }
    Message& message = plan.messages[next[box]++];
    std::swap(message, plan.messages[chosen]);
    message.start = std::max(now, start);
    claim(listening[box], message);
    if (message.sender != Message::self) claim(busOf(message), message);
    if (next[box] < end) turns.emplace(listening[box].end, box);
  }

  for (std::size_t box = 0; box < listening.size(); ++box) {
    for (const std::int32_t tile : plan.deliveries[box].listeners) plan.receiving[tile] = listening[box];
    plan.duration = std::max(plan.duration, listening[box].end);
  }
  for (std::int64_t tile = 1; paired && tile < tileCount; tile += 2) plan.sending[tile] = plan.sending[tile - 1];
}

Cycles PortTimeline::add(const TransferPlan& plan) {
  Cycles start;
  for (std::size_t tile = 0; tile < plan.sending.size(); ++tile) {
    start =
        std::max({start, sendEnd_[tile] - plan.sending[tile].begin, receiveEnd_[tile] - plan.receiving[tile].begin});
  }
  for (std::size_t tile = 0; tile < plan.sending.size(); ++tile) {
    if (plan.sending[tile].end > 0_cycles) sendEnd_[tile] = start + plan.sending[tile].end;
    if (plan.receiving[tile].end > 0_cycles) receiveEnd_[tile] = start + plan.receiving[tile].end;
  }
  return start;
}

}  // namespace tilestep::emu
