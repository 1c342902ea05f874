#pragma once

#include "emu/device/transfer.h"
#include "emu/lower/exchange/timetable.h"

namespace tilestep::emu {

// Tilestep's own values of `exchange.schedule`, each in a file of its name.

/// Whichever box's listeners are free first take the message whose sender is free first.
void greedySchedule(Timetable& timetable);
/// Rounds in which no port has two messages. Each lasts as long as its longest message.
void lockStepSchedule(Timetable& timetable);
/// Every box hears its senders in the order of their tiles, and waits for each.
void inOrderSchedule(Timetable& timetable);

/// Makes boxes that draw on the same senders start at different ones.
void stagger(Timetable& timetable);
/// Has `placeOne(box)` place a message of whichever box's listeners are free first, until none is waiting.
void serveFirstFree(Timetable& timetable, const std::function<void(std::int64_t box)>& placeOne);

/// Throws for a name that is neither one of those nor registered.
ExchangeSchedule scheduleNamed(const std::string& name);

/// Gives every message of a plan its start by the target's schedule, and records the use of each tile's ports.
void scheduleMessages(TransferPlan& plan, const Target& target, bool paired);

/// The ports of one IPU, as the transfers of an exchange claim them one after another.
class PortTimeline {
 public:
  explicit PortTimeline(std::int64_t tileCount) : sendEnd_(tileCount), receiveEnd_(tileCount) {}

  /// Returns the earliest start at which the plan uses no port before that port's earlier transfers are done.
  Cycles add(const TransferPlan& plan) { return add(plan, {this}); }
  /// The same for a plan that this IPU hears from others.
  Cycles add(const TransferPlan& plan, const std::vector<PortTimeline*>& senders);

  Cycles sendEnd(std::int64_t tile) const { return sendEnd_[tile]; }
  /// When the last word for a tile leaves its sender; 0 if there is none.
  Cycles receiveEnd(std::int64_t tile) const { return receiveEnd_[tile]; }

 private:
  std::vector<Cycles> sendEnd_;
  std::vector<Cycles> receiveEnd_;
};

}  // namespace tilestep::emu
