#pragma once

// What a schedule of the on-chip exchange works on. It is all inline, so that a user's library needs none of
// Tilestep's.

#include <algorithm>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "emu/device/messages.h"

namespace tilestep::emu {

/// The messages of one transfer, as they get their cycles. Each belongs to a box, which one or more tiles listen to. A
/// sender sends one message at a time and a box hears one at a time, whatever a schedule asks for.
class Timetable {
 public:
  /// A `paired` sender takes its partner's bus too.
  Timetable(std::span<Message> messages, std::span<const Delivery> boxes, std::int64_t tileCount, bool paired)
      : messages_(messages),
        boxes_(boxes),
        paired_(paired),
        placed_(boxes.size()),
        listening_(boxes.size()),
        sending_(tileCount),
        busFree_(tileCount + 2) {}

  std::int64_t tiles() const { return std::ssize(sending_); }
  std::int64_t boxes() const { return std::ssize(boxes_); }
  std::span<const std::int32_t> listeners(std::int64_t box) const { return boxes_[box].listeners; }
  /// The box's messages that have no cycle yet. A schedule may reorder them, but not change them.
  std::span<Message> waiting(std::int64_t box) {
    return messages_.first(boxes_[box].endMessage).subspan(boxes_[box].firstMessage + placed_[box]);
  }

  /// The tile whose bus the message takes, or Message::self if it takes none.
  std::int64_t busOf(const Message& message) const {
    return paired_ && message.sender != Message::self ? message.sender - message.sender % 2 : message.sender;
  }
  /// The end of the last message on that bus.
  Cycles senderFree(const Message& message) const { return busFree_[message.sender + 1]; }
  Cycles listenersFree(std::int64_t box) const { return listening_[box].end; }

  /// Gives waiting(box)[index] the first cycle from `notBefore` at which its sender and listeners are free, and returns
  /// its end. The message that was first takes its index.
  Cycles place(std::int64_t box, std::size_t index, Cycles notBefore = {}) {
    if (box < 0 || box >= boxes() || index >= waiting(box).size()) {
      throw std::out_of_range("box " + std::to_string(box) + " has no message " + std::to_string(index) + " waiting");
    }
    Message& message = waiting(box).front();
    std::swap(message, waiting(box)[index]);
    message.start = std::max({notBefore, listenersFree(box), senderFree(message)});
    claim(listening_[box], message);
    if (const std::int64_t bus = busOf(message); bus != Message::self) {
      claim(sending_[bus], message);
      busFree_[bus + 1] = busFree_[bus + (paired_ ? 2 : 1)] = sending_[bus].end;
    }
    ++placed_[box];
    return listening_[box].end;
  }

  // What has been placed so far.
  const PortUse& listening(std::int64_t box) const { return listening_[box]; }
  const PortUse& sending(std::int32_t tile) const { return sending_[busOf({.sender = tile})]; }

 private:
  static void claim(PortUse& port, const Message& message) {
    port = {std::min(port.begin, message.start), message.start + message.cycles, port.busy + message.cycles};
  }

  std::span<Message> messages_;
  std::span<const Delivery> boxes_;
  bool paired_;
  std::vector<std::int64_t> placed_;  ///< By box.
  std::vector<PortUse> listening_;    ///< Likewise.
  std::vector<PortUse> sending_;      ///< By tile.
  std::vector<Cycles> busFree_;       ///< By sender, from Message::self on. Schedules ask this most.
};

/// Places every message.
using ExchangeSchedule = std::function<void(Timetable&)>;

/// Makes `name` a value of the target key `exchange.schedule`, for all that is compiled from now on.
void registerExchangeSchedule(const std::string& name, ExchangeSchedule schedule);

}  // namespace tilestep::emu
