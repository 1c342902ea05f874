#pragma once

// What carries bytes between tiles: the fabric within a chip, and the links between chips.

#include <memory>

#include "emu/machine/protocol.h"

namespace tilestep::emu {

/// One IPU's all-to-all fabric. It has no queues and no arbitration: every message leaves when lowering said it would.
class ExchangeFabric : public Server<Order> {
 public:
  ExchangeFabric(const sc_core::sc_module_name& name, Run& run) : Server(name), tiles(run), run_(run) {}

  MemoryPort tiles;

 private:
  Cycles serve(Order& order, Cycles start) override;

  Run& run_;
};

/// One direction of the link between two neighbouring IPUs. Packets queue for it in the order that they are sent.
class IpuLink : public Server<Packets> {
 public:
  IpuLink(const sc_core::sc_module_name& name, const Run& run) : Server(name), run_(run) {}

  Activity activity;

 private:
  /// Returns when the first of them gets on the link.
  Cycles serve(Packets& packets, Cycles start) override;

  const Run& run_;
  Cycles freeAt_;
};

/// The system's links. IPUs 2i and 2i + 1 are the ends of rung i, and two rails join each rung to the next.
class Ladder : public Server<Order> {
 public:
  Ladder(const sc_core::sc_module_name& name, Run& run);

  MemoryPort tiles;
  const std::vector<std::unique_ptr<IpuLink>>& links() const { return links_; }

 private:
  Cycles serve(Order& order, Cycles start) override;
  /// Sends bytes along the rail and then, if need be, across a rung. Returns when the last has arrived.
  Cycles route(std::int64_t from, std::int64_t to, Bytes bytes, Cycles start, Cycles portCycles);

  Run& run_;
  Initiator hops_{"hops"};
  std::vector<std::unique_ptr<IpuLink>> links_;
  std::map<std::pair<std::int64_t, std::int64_t>, int> linkBetween_;
};

}  // namespace tilestep::emu
