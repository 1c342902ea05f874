#pragma once

#include <deque>
#include <functional>

#include "emu/machine/channel.h"

namespace tilestep::emu {

/// A step whose tile groups have all reached its barrier, from then until it ends. Whoever carries it out reports each
/// time as soon as it is known: beforehand in the default mode, and when it comes in the clocked mode.
class Order {
 public:
  Order() = default;
  Order(const Order&) = delete;
  Order& operator=(const Order&) = delete;
  virtual ~Order() = default;

  const Step* step = nullptr;
  Ints replicas;
  bool isTaken = false;  ///< A branch's verdict.

  /// The barrier is complete, so that the next on its IPUs may start.
  virtual void passBarrier(Cycles when) = 0;
  /// A stream copy has three parts: begin, mid and end. Any other step has one.
  virtual void endPart(Cycles when) = 0;

  // For the one who carries it out.
  std::int64_t rank = 0;  ///< On the agenda.
  Completion completion;
  struct Cargo {
    Shipment shipment;
    Tensor near;  ///< The bytes at the IPU that reads or writes.
    Tensor far;   ///< Those in a mailbox.
  };
  std::deque<Cargo> cargo;
};

}  // namespace tilestep::emu
