#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "ir/base/units.h"

namespace tilestep::emu {

/// The part of one tile's block that goes into one box.
struct Message {
  /// The sender of bytes that each listener has itself.
  static constexpr std::int32_t self = -1;

  std::int32_t sender = self;
  std::int32_t source = 0;   ///< In Transfer::sources.
  std::int32_t pattern = 0;  ///< In TransferPlan::patterns.
  std::int32_t sourceOffset = 0;
  std::int64_t targetOffset = 0;
  Cycles start;   ///< When its first word leaves, counted from the start of its transfer.
  Cycles cycles;  ///< How long it holds a port.
};

/// One box of a tensor, and the tiles that listen to its messages.
struct Delivery {
  std::int64_t firstMessage = 0;
  std::int64_t endMessage = 0;
  Bytes bytes;
  std::vector<std::int32_t> listeners;
};

/// From a port's first word in a transfer to the end of its last.
struct PortUse {
  Cycles begin{std::numeric_limits<std::int64_t>::max()};
  Cycles end;
  Cycles busy;
};

}  // namespace tilestep::emu
