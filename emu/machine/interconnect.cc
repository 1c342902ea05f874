#include "emu/machine/interconnect.h"

#include "emu/device/timing_rules.h"
#include "emu/machine/clocked_chip.h"

namespace tilestep::emu {

Cycles ExchangeFabric::serve(Order& order, Cycles start) {
  const Step& step = *order.step;
  if (order.completion != nullptr) {
    run_.chips[run_.ipuOf(order.replicas[0], step.places[0].ipu)]->exchange(step, start, *order.completion);
  }
  const Cycles end = order.completion != nullptr ? start : start + step.cycles;
  if (!run_.carriesData(step)) return end;
  const Windows windows = tiles.windowsOf(order.replicas[0]);
  std::int64_t firstMessage = 0;
  std::function<bool(std::int64_t)> drops;
  if (const auto& dropsMessage = run_.hardware.faults.dropsMessage) {
    drops = [&](std::int64_t message) { return dropsMessage(step, firstMessage + message); };
  }
  for (const Transfer& transfer : step.as<Exchange>()->transfers) {
    if (run_.carriesData(transfer)) deliver(run_.device, transfer, windows, windows, run_.team, drops);
    firstMessage += std::ssize(transfer.plan->messages);
  }
  return end;
}

Cycles IpuLink::serve(Packets& packets, Cycles start) {
  start = std::max(start, freeAt_);
  freeAt_ = start + packets.occupancy;
  if (!run_.options.vcd.empty()) activity.add(start, freeAt_);
  return start;
}

Ladder::Ladder(const sc_core::sc_module_name& name, Run& run) : Server(name), tiles(run), run_(run) {
  // With an odd number of IPUs the last rung's other end is idle, but still passes packets on.
  const std::int64_t ipus = run.ipuOf(run.device.replicas, 0), ends = ipus == 1 ? 0 : roundUp(ipus, 2);
  for (const std::int64_t from : range(ends)) {
    for (const std::int64_t to : {from - 2, from ^ 1, from + 2}) {
      if (to < 0 || to >= ends) continue;
      linkBetween_[{from, to}] = static_cast<int>(links_.size());
      links_.push_back(std::make_unique<IpuLink>(fmt::format("link{}to{}", from, to).c_str(), run));
      hops_.bind(links_.back()->socket);
    }
  }
}

Cycles Ladder::serve(Order& order, Cycles start) {
  const DeviceProgram& device = run_.device;
  if (const auto* branch = order.step->as<Branch>()) {
    order.isTaken = copyToHost(device, branch->condition, tiles.windowsOf(order.replicas[0])).item() != 0;
    return start;
  }
  const LinkExchange& exchange = *order.step->as<LinkExchange>();
  Cycles end = start + order.step->cycles;
  for (std::size_t rank = 0; rank < order.replicas.size(); ++rank) {
    const std::int64_t sender = order.replicas[rank], receiver = order.replicas[(rank + 1) % order.replicas.size()];
    for (const LinkExchange::Load& load : exchange.loads) {
      end = std::max(end, route(run_.ipuOf(sender, load.fromIpu), run_.ipuOf(receiver, load.toIpu), load.bytes, start,
                                order.step->cycles));
    }
    for (const Transfer& transfer : exchange.transfers) {
      if (run_.carriesData(transfer)) {
        deliver(device, transfer, tiles.windowsOf(sender), tiles.windowsOf(receiver), run_.team);
      }
    }
  }
  return end;
}

Cycles Ladder::route(std::int64_t from, std::int64_t to, Bytes bytes, Cycles start, Cycles portCycles) {
  const Target& target = run_.device.target;
  if (from == to) return start + portCycles + longestFabricLatency(target);
  // Packets cut through: the first moves on as soon as the next link is free, and the last is one occupancy behind.
  Packets packets{occupancy(target, target.ipuLink.bytesPerSecond, bytes)};
  Cycles head = start, latency = target.ipuLink.railCycles - target.ipuLink.hopCycles;
  while (from != to) {
    const bool isRung = from / 2 == to / 2;
    const std::int64_t next = isRung ? to : from + (to > from ? 2 : -2);
    head = transact(hops_[linkBetween_.at({from, next})], packets, head);
    latency += target.ipuLink.hopCycles + (isRung ? target.ipuLink.rungCycles - target.ipuLink.railCycles : 0_cycles);
    from = next;
  }
  return std::max(head + packets.occupancy, start + portCycles) + std::max(latency, 0_cycles);
}

}  // namespace tilestep::emu
