#pragma once

#include <array>
#include <memory>
#include <vector>

#include "emu/device/messages.h"
#include "emu/target/target.h"
#include "ir/core/program.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {

using BufferId = Id<struct BufferTag>;

/// Bytes as packets off the chip.
struct LinkTraffic {
  Bytes payload;
  Bytes wireBytes;  ///< With what each packet costs.
  std::int64_t packets = 0;

  LinkTraffic& operator+=(const LinkTraffic& more) {
    return *this = {payload + more.payload, wireBytes + more.wireBytes, packets + more.packets};
  }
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

  std::int64_t elementBytes = 1;
  Bytes portBytes;  ///< What a port moves in a cycle.
  Bytes largestBoxBytes;
  Bytes receivedBytes;
  std::vector<Bytes> sentBytesBySource;
  /// If it crosses links. Each tile packs its messages from one source back to back.
  std::vector<LinkTraffic> trafficBySource;
  // By tile. A local plan uses no ports, and its messages are the patches that it copies.
  std::vector<PortUse> sending;
  std::vector<PortUse> receiving;
  std::vector<Bytes> sentBytesByTile;
  Ints messagesSentByTile;
  Ints messagesHeardByTile;
  Ints copyIssuesByTile;
  Cycles duration;

  /// Calls `visit(message, listeners)`, box by box.
  template <class Visitor>
  void forEachMessage(const Visitor& visit) const {
    for (const Delivery& delivery : deliveries) {
      for (std::int64_t number = delivery.firstMessage; number < delivery.endMessage; ++number) {
        visit(messages[number], delivery.listeners);
      }
    }
  }
};

/// Where messages come from: a buffer, or else one element that each listener holds in its code.
struct Source {
  BufferId buffer;
  std::array<std::byte, 8> fill{};
  Bytes offset;  ///< Where in the buffer the plan's offsets count from. Only a collective has one.
};

struct Transfer {
  std::shared_ptr<const TransferPlan> plan;
  std::vector<Source> sources;
  BufferId target;     ///< Unset if the one box is the whole tensor, in the host's memory.
  Cycles start;        ///< Within its exchange.
  Bytes targetOffset;  ///< Where in the target each box starts. Only a collective has one.
};

}  // namespace tilestep::emu
