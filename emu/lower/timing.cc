// The part of each step's time that is fixed when the program is lowered.

#include <algorithm>
#include <iterator>
#include <map>

#include "emu/device/timing_rules.h"
#include "emu/lower/exchange/schedule.h"
#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

struct Timing {
  Cycles cycles;
  Ints tables;
  std::vector<Cycles> starts;
  Cycles barrier;
};

class StepTimer {
 public:
  explicit StepTimer(DeviceProgram& device) : device_(device), target_(device.target) {}

  void time(Step& step, const ComputeSet& set) {
    // Only the blocks at the grid's far edges differ, so the costs of all their shapes identify the table.
    Ints key = set.grid.tileStrides, parts, edges;
    for (const std::int64_t loop : range(set.grid.rank())) {
      parts.push_back(set.grid.parts(loop));
      edges.push_back(set.grid.shape[loop] % set.grid.block[loop] == 0 ? 1 : 2);
    }
    std::vector<Cycles> costs;
    Ints isEdge(edges.size(), 0);
    do {
      Shape block = set.grid.block;
      for (std::size_t loop = 0; loop < block.size(); ++loop) {
        block[loop] = isEdge[loop] != 0 ? set.grid.shape[loop] % block[loop] : block[loop];
      }
      costs.push_back(set.cost(target_, block).total(target_));
    } while (nextIndex(isEdge, edges));
    for (const Ints* more : {&parts, &edges}) key.insert(key.end(), more->begin(), more->end());
    for (const Cycles cost : costs) key.push_back(cost.count());
    key.insert(key.end(), {set.grid.firstTile, set.grid.rank()});

    const auto [entry, isNew] = computeSets_.try_emplace(key);
    if (isNew) {
      const TileRange tiles = set.grid.tiles();
      const Ints order = stridesOf(edges);
      std::vector<Cycles> cycles;
      Box box;
      for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
        set.grid.boxOn(tile, box);
        std::int64_t shape = 0;
        for (std::size_t loop = 0; loop < order.size(); ++loop) {
          shape += box.size[loop] < set.grid.block[loop] ? order[loop] : 0;
        }
        cycles.push_back(costs[shape]);
      }
      entry->second = {std::ranges::max(cycles), {addTable(tiles.first, cycles)}};
    }
    apply(entry->second, step);
  }

  void time(Step& step, const LocalCopy& copy) {
    const auto [entry, isNew] = transfers_.try_emplace(keyOf(step, copy.transfers));
    if (isNew) {
      const TileRange tiles = device_.tilesOf(step.places[0].tileSet);
      std::vector<Cycles> cycles;
      for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
        const std::optional<VertexCost> cost = copyCostOn(target_, copy, tile);
        cycles.push_back(cost ? cost->total(target_) : 0_cycles);
      }
      entry->second = {std::ranges::max(cycles), {addTable(tiles.first, cycles)}};
    }
    apply(entry->second, step);
  }

  void time(Step& step, Exchange& exchange) {
    const auto [entry, isNew] = transfers_.try_emplace(keyOf(step, exchange.transfers, exchange.feedsProduct));
    Timing& timing = entry->second;
    if (isNew) {
      PortTimeline ports(target_.tile.count);
      for (const Transfer& transfer : exchange.transfers) timing.starts.push_back(ports.add(*transfer.plan));
      // Tiles that neither send nor hear sit the barrier out.
      std::int64_t farthest = target_.tile.count - 1;
      while (farthest > 0 && ports.sendEnd(farthest) + ports.receiveEnd(farthest) == 0_cycles) --farthest;
      timing.barrier = barrierCycles(target_, farthest);
      if (exchange.feedsProduct) timing.barrier += target_.amp.regroupingCycles;
      for (const Place place : step.places) {
        const TileRange tiles = device_.tilesOf(place.tileSet);
        std::vector<Cycles> cycles;
        for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
          const Cycles heard =
              ports.receiveEnd(tile) == 0_cycles ? 0_cycles : ports.receiveEnd(tile) + fabricLatency(target_, tile);
          cycles.push_back(timing.barrier + std::max(heard, ports.sendEnd(tile)));
        }
        timing.cycles = std::max(timing.cycles, std::ranges::max(cycles));
        timing.tables.push_back(addTable(tiles.first, cycles));
      }
    }
    for (std::size_t i = 0; i < exchange.transfers.size(); ++i) exchange.transfers[i].start = timing.starts[i];
    exchange.barrier = timing.barrier;
    apply(timing, step);
  }

  /// The time that the tiles' ports need. That of the links is known only in a run, since they are shared.
  void time(Step& step, LinkExchange& exchange) {
    TransfersKey key = keyOf(step, exchange.transfers);
    for (const Transfer& transfer : exchange.transfers) key.ipus.push_back(ipusOf(transfer));
    const auto [entry, isNew] = transfers_.try_emplace(std::move(key));
    Timing& timing = entry->second;
    std::map<std::int64_t, PortTimeline> ports;
    const auto portsOf = [&](std::int64_t ipu) { return &ports.try_emplace(ipu, target_.tile.count).first->second; };
    for (std::size_t i = 0; i < exchange.transfers.size(); ++i) {
      Transfer& transfer = exchange.transfers[i];
      if (isNew) {
        const Ints& ipus = entry->first.ipus[i];
        std::vector<PortTimeline*> senders;
        std::transform(ipus.begin() + 1, ipus.end(), std::back_inserter(senders), portsOf);
        timing.starts.push_back(portsOf(ipus[0])->add(*transfer.plan, senders));
        timing.cycles = std::max(timing.cycles, timing.starts[i] + transfer.plan->duration);
      }
      transfer.start = timing.starts[i];
    }
    apply(timing, step);
  }

  /// Each tile sends or hears its own packets, and the tiles of an exchange-block context take turns.
  void time(Step& step, StreamCopy& copy) const {
    const Target::HostLink& link = target_.hostLink;
    std::vector<Bytes> contextBytes(link.contexts);
    for (HostTransfer& transfer : copy.transfers) {
      const Bytes packetBytes = transfer.toDevice() ? link.readPacketBytes : link.writePacketBytes;
      for (std::int64_t tile = 0; const Bytes payload : transfer.data.transfer.plan->sentBytesByTile) {
        const std::int64_t packets = ceilDiv(payload, packetBytes);
        const Bytes bytes = roundUp(payload, wordBytes) + packets * link.packetHeaderBytes;
        transfer.traffic += {payload, bytes, packets};
        contextBytes[contextOf(target_, tile++)] += bytes;
      }
      if (!transfer.remoteBuffer) continue;
      // Streaming memory serves an entry as one run of addresses, whichever tiles hold it.
      const Bytes entry = transfer.traffic.payload;
      const std::int64_t packets = ceilDiv(entry, target_.remoteMemory.packetBytes);
      transfer.traffic = {entry, entry + packets * target_.remoteMemory.packetOverheadBytes, packets};
    }
    step.cycles = cyclesToMove(std::ranges::max(contextBytes), target_.exchange.bytesPerCycle);
  }

  /// A barrier, and then one word from the tile that holds the condition.
  void time(Step& step, const Branch& /*branch*/) const {
    const Cycles sync =
        device_.ipusPerReplica > 1 ? target_.sync.externalCycles : barrierCycles(target_, target_.tile.count - 1);
    step.cycles = sync + longestFabricLatency(target_) + 1_cycles;
  }

  /// Other steps take no time of their own.
  template <class Action>
    requires std::is_empty_v<Action> || std::same_as<Action, Repeat> || std::same_as<Action, Call> ||
             std::same_as<Action, Probe>
  void time(Step& /*step*/, const Action& /*action*/) const {}

 private:
  struct TransfersKey {
    std::vector<const TransferPlan*> plans;
    std::vector<TileSet> tileSets;
    bool feedsProduct = false;
    std::vector<Ints> ipus;  ///< Of each transfer of a link exchange.

    auto operator<=>(const TransfersKey&) const = default;
  };

  static TransfersKey keyOf(const Step& step, const std::vector<Transfer>& transfers, bool feedsProduct = false) {
    TransfersKey key{.feedsProduct = feedsProduct};
    for (const Transfer& transfer : transfers) key.plans.push_back(transfer.plan.get());
    for (const Place place : step.places) key.tileSets.push_back(place.tileSet);
    return key;
  }

  /// The one that hears, and then those that send.
  Ints ipusOf(const Transfer& transfer) const {
    Ints ipus{device_[transfer.target].place.ipu};
    for (const Source& source : transfer.sources) {
      if (!source.buffer) continue;
      const std::int64_t ipu = device_[source.buffer].place.ipu;
      if (std::find(ipus.begin() + 1, ipus.end(), ipu) == ipus.end()) ipus.push_back(ipu);
    }
    return ipus;
  }

  static void apply(const Timing& timing, Step& step) {
    step.cycles = timing.cycles;
    step.cyclesByTile = timing.tables;
  }

  std::int64_t addTable(std::int64_t firstTile, const std::vector<Cycles>& cycles) {
    Ints values;
    for (const Cycles each : cycles) values.push_back(each.count());
    while (!values.empty() && values.back() == 0) values.pop_back();
    device_.description.tables.push_back({firstTile, std::move(values)});
    return std::ssize(device_.description.tables) - 1;
  }

  DeviceProgram& device_;
  const Target& target_;
  std::map<Ints, Timing> computeSets_;
  std::map<TransfersKey, Timing> transfers_;
};

/// Before it fetches a product's operands, a library regroups their channels, in a superstep that is short but not
/// free. Vertices here read any layout, so the fetch only pays for that.
void markProductFetches(DeviceProgram& device, const Step& sequence) {
  Step* fetch = nullptr;
  for (const StepId child : sequence.children) {
    Step& step = device[child];
    if (const auto* const set = step.as<ComputeSet>();
        set != nullptr && fetch != nullptr && fetch->operation == step.operation) {
      std::get<Exchange>(fetch->action).feedsProduct = set->vertex->peakRate(device.target) > 0;
    }
    if (!step.is<LocalCopy>()) fetch = step.is<Exchange>() ? &step : nullptr;
  }
}

/// Also splices nested sequences, which only held a place for steps that were planned late.
void summarise(DeviceProgram& device, StepId id) {
  Step& step = device[id];
  if (!step.barriersByIpu.empty()) return;
  step.barriersByIpu.resize(device.ipusPerReplica);
  for (const Place place : step.places) {
    step.groups.set(groupIndex(place));
    if (step.isBarrier()) step.barriersByIpu[place.ipu] = 1;
  }
  step.stepCount = step.places.empty() ? 0 : 1;

  const std::int64_t trips = step.is<Repeat>() ? step.as<Repeat>()->trips : 1;
  std::vector<StepId> spliced;
  for (const StepId child : step.children) {
    summarise(device, child);
    const Step& inner = device[child];
    step.groups |= inner.groups;
    step.stepCount += static_cast<double>(trips) * inner.stepCount;
    for (const std::int64_t ipu : range(device.ipusPerReplica)) {
      step.barriersByIpu[ipu] += trips * inner.barriersByIpu[ipu];
    }
    if (step.is<Sequence>() && inner.is<Sequence>()) {
      spliced.insert(spliced.end(), inner.children.begin(), inner.children.end());
    } else {
      spliced.push_back(child);
    }
  }
  step.children = std::move(spliced);
}

}  // namespace

void timeSteps(DeviceProgram& device) {
  for (const Step& step : device.steps) markProductFetches(device, step);
  StepTimer timer(device);
  for (Step& step : device.steps) std::visit([&](auto& action) { timer.time(step, action); }, step.action);
  for (const auto& [name, root] : device.entries) summarise(device, root);
}

}  // namespace tilestep::emu
