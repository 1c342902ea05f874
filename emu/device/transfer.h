#pragma once

#include <array>
#include <limits>
#include <memory>
#include <vector>

#include "emu/target/target.h"
#include "ir/core/program.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {

using BufferId = Id<struct BufferTag>;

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

/// How boxes of a tensor reach the tiles that need them. It names no buffer, so that equal ops share one.
struct TransferPlan {
  // Needed only to move payloads or to tick ports; a timing-only run drops these three.
  std::vector<StridedCopy> patterns;
  std::vector<Message> messages;
  std::vector<Delivery> deliveries;

  /// Set if every box already is one dense piece of one source on its own tile, always at this offset.
  struct InPlace {
    std::int64_t source = 0;
    Bytes offset;
  };
  std::optional<InPlace> inPlace;
  /// No byte changes tile, so copy vertices do the work and there is no barrier.
  bool isLocal = false;
  /// A receiver cannot transpose what it hears, so one of these local plans may have to. The first puts each message in
  /// its listeners' order before it leaves; the second puts messages in place that have landed in their senders' order.
  std::shared_ptr<const TransferPlan> preparation;
  std::shared_ptr<const TransferPlan> rearrangement;

  Bytes largestBoxBytes;
  Bytes receivedBytes;
  std::vector<Bytes> sentBytesBySource;
  // By tile. A local plan uses no ports, and its messages are the patches that it copies.
  std::vector<PortUse> sending;
  std::vector<PortUse> receiving;
  std::vector<Bytes> sentBytesByTile;
  Ints messagesSentByTile;
  Ints messagesHeardByTile;
  Ints copyIssuesByTile;
  Cycles duration;
};

/// Where messages come from: a buffer, or else one element that each listener holds in its code.
struct Source {
  BufferId buffer;
  std::array<std::byte, 8> fill{};
};

struct Transfer {
  std::shared_ptr<const TransferPlan> plan;
  std::vector<Source> sources;
  BufferId target;  ///< Unset if the one box is the whole tensor, in the host's memory.
  Cycles start;     ///< Within its exchange.
};

}  // namespace tilestep::emu
