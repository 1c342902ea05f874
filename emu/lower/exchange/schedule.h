#pragma once

#include "emu/device/transfer.h"

namespace tilestep::emu {

/// Gives every message of a plan its start, and records the use of each tile's ports. A sender sends one message at
/// a time, and the listeners of a box hear one sender at a time. A `paired` sender takes its partner's bus too.
void scheduleMessages(TransferPlan& plan, std::int64_t tileCount, bool paired);

/// The ports of one IPU, as the transfers of an exchange claim them one after another.
class PortTimeline {
 public:
  explicit PortTimeline(std::int64_t tileCount) : sendEnd_(tileCount), receiveEnd_(tileCount) {}

  /// Returns the earliest start at which the plan uses no port before that port's earlier transfers are done.
  Cycles add(const TransferPlan& plan);

  Cycles sendEnd(std::int64_t tile) const { return sendEnd_[tile]; }
  /// When the last word for a tile leaves its sender; 0 if there is none.
  Cycles receiveEnd(std::int64_t tile) const { return receiveEnd_[tile]; }

 private:
  std::vector<Cycles> sendEnd_;
  std::vector<Cycles> receiveEnd_;
};

}  // namespace tilestep::emu
