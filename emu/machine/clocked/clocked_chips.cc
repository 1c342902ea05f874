#include "emu/machine/clocked/clocked_chips.h"

#include <algorithm>
#include <array>
#include <utility>

#include "emu/device/timing_rules.h"
#include "emu/machine/clocked/packets.h"

namespace tilestep::emu {
namespace {

/// The exchange blocks at a chip's edge, as one tile group uses them. Each context moves a word of its tiles' packets
/// in a cycle.
class Contexts final : public Ticker {
 public:
  Contexts(const sc_core::sc_module_name& name, Run& machine, Clock& clock) : Ticker(name, machine, clock) {}

  void serve(const StreamCopy& copy, Completion& completion) {
    begin(completion);
    const Target& target = run.device.target;
    queued_.assign(target.hostLink.contexts, {});
    for (const HostTransfer& transfer : copy.transfers) {
      for (const std::int64_t tile : range(target.tile.count)) {
        for (const PacketSize& packet : tilePacketsOf(target, transfer, tile)) {
          queued_[contextOf(target, tile)] += packet.onWire;
        }
      }
    }
  }

 private:
  bool spendCycle() override {
    std::erase_if(queued_, [](Bytes left) { return left <= 0_bytes; });
    for (Bytes& left : queued_) left -= run.device.target.exchange.bytesPerCycle;
    return !queued_.empty();
  }

  std::vector<Bytes> queued_;
};

}  // namespace

class ClockedChips::Chip : public sc_core::sc_module {
 public:
  Chip(const sc_core::sc_module_name& name, Run& run, Clock& clock)
      : sc_module(name),
        buses(run.device.target, run.device.target.exchange.pairedRate()),
        computeContexts_("computeContexts", run, clock),
        ioContexts_("ioContexts", run, clock),
        device_(run.device) {
    for (const std::int64_t index : range(run.device.target.tile.count)) {
      tiles.push_back(std::make_unique<Tile>(fmt::format("tile{}", index).c_str(), run, clock, buses, index));
    }
  }

  Contexts& contextsOf(TileSet set) { return set == TileSet::Io ? ioContexts_ : computeContexts_; }

  /// The tiles of this IPU, which is number `ipu` of its replica, that take part in a step.
  Ints tilesIn(const Step& step, std::int64_t ipu) const {
    Ints members;
    for (const Place place : step.places) {
      const TileRange own = device_.tilesOf(place.tileSet);
      for (std::int64_t tile = own.first; place.ipu == ipu && tile < own.end(); ++tile) members.push_back(tile);
    }
    return members;
  }

  void run(const Step& step, std::int64_t ipu, ExchangeCode code, Completion& completion) const {
    for (const std::int64_t tile : tilesIn(step, ipu)) {
      tiles[tile]->exchange(step, Port(std::move(code.sends[tile])), Port(std::move(code.receives[tile])), completion);
    }
  }

  Buses buses;
  std::vector<std::unique_ptr<Tile>> tiles;

 private:
  Contexts computeContexts_;
  Contexts ioContexts_;
  const DeviceProgram& device_;
};

ClockedChips::ClockedChips(Run& run) : run_(run), clock_(run.time), completions_(2 * run.ipus()) {
  // SystemC takes a time that grows with the square of the number of modules to take them down again.
  constexpr std::int64_t mostTiles = 16384;
  if (const std::int64_t tiles = run.ipus() * run.device.target.tile.count; tiles > mostTiles) {
    throw Error("the clocked mode takes up to {} tiles in all, not {}", mostTiles, tiles);
  }
  for (const std::int64_t ipu : range(run.ipus())) {
    chips_.push_back(std::make_unique<Chip>(fmt::format("ipu{}", ipu).c_str(), run, clock_));
  }
}

ClockedChips::~ClockedChips() = default;

const Tile& ClockedChips::tile(std::int64_t ipu, std::int64_t index) const { return *chips_[ipu]->tiles[index]; }

void ClockedChips::gather(std::int64_t replica, const Step& step, const std::function<void(Completion&)>& setUp,
                          std::function<void()> next) {
  Completion& completion = completions_[run_.groupOf(replica, step.places[0])];
  completion.start(std::move(next));
  setUp(completion);
  completion.done();
}

Cycles ClockedChips::roundTripOf(std::int64_t tile) const {
  const Target& target = run_.device.target;
  Cycles cycles = target.sync.internalCycles;
  for (; tile >= target.exchange.tilesPerRow; tile -= target.exchange.tilesPerRow) cycles += target.sync.cyclesPerRow;
  return cycles;
}

void ClockedChips::compute(const Step& step, std::int64_t replica, const Ended& ended) {
  const Target& target = run_.device.target;
  checkBounds(run_.device, step);
  const auto* const set = step.as<ComputeSet>();
  const TileRange tiles = set != nullptr ? set->grid.tiles() : run_.device.tilesOf(step.places[0].tileSet);
  const auto setUp = [&](Completion& completion) {
    Box box;
    for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
      if (set != nullptr) set->grid.boxOn(tile, box);
      std::optional<VertexCost> share;
      Ints issues;
      for (Worker worker(target); worker.index < target.tile.busyWorkers(); ++worker.index) {
        share = set != nullptr ? set->cost(worker, box.size) : copyCostOn(worker, *step.as<LocalCopy>(), tile);
        if (share) issues.push_back(share->workerIssues.own);
      }
      if (!share) continue;
      chipOf(replica, step.places[0].ipu)
          .tiles[tile]
          ->compute(share->beforeWorkers(target), std::move(issues), completion);
    }
  };
  gather(replica, step, setUp, [this, ended] { ended(run_.now()); });
}

void ClockedChips::exchange(Order& order) {
  const Step& step = *order.step;
  const Target& target = run_.device.target;
  const std::int64_t replica = order.replicas[0], ipu = step.places[0].ipu;
  const Chip& chip = chipOf(replica, ipu);
  checkBounds(run_.device, step);
  const auto code = std::make_shared<ExchangeCode>(exchangeCodeOf(run_, step, replica, chip.buses));

  const auto sync = [&](Completion& completion) {
    const Cycles regrouping = step.as<Exchange>()->feedsProduct ? target.amp.regroupingCycles : 0_cycles;
    const auto needsPartner = [&](const PortInstruction& send) {
      return send.bytesPerCycle > target.exchange.bytesPerCycle;
    };
    for (const std::int64_t tile : chip.tilesIn(step, ipu)) {
      // The barrier does not wait for word from a tile whose bus and ports have nothing to do.
      const bool lendsBus = (tile ^ 1) < target.tile.count && std::ranges::any_of(code->sends[tile ^ 1], needsPartner);
      const bool takesPart = lendsBus || !code->sends[tile].empty() || !code->receives[tile].empty();
      chip.tiles[tile]->sync(regrouping + roundTripOf(takesPart ? tile : 0), completion);
    }
  };
  gather(replica, step, sync, [this, &order, &step, &chip, replica, ipu, code] {
    order.passBarrier(run_.now());
    gather(
        replica, step, [&](Completion& completion) { chip.run(step, ipu, std::move(*code), completion); },
        [this, &order] { order.endPart(run_.now()); });
  });
}

void ClockedChips::announceBranch(const Order& order, const Ended& ended) {
  const Step& step = *order.step;
  const DeviceProgram& device = run_.device;
  const std::int64_t replica = order.replicas[0];
  const auto sync = [&](Completion& completion) {
    for (const std::int64_t ipu : range(device.ipusPerReplica)) {
      for (const std::int64_t tile : chipOf(replica, ipu).tilesIn(step, ipu)) {
        const Cycles cycles = device.ipusPerReplica > 1 ? device.target.sync.externalCycles : roundTripOf(tile);
        chipOf(replica, ipu).tiles[tile]->sync(cycles, completion);
      }
    }
  };
  const auto announce = [this, &step, &device, replica](Completion& completion) {
    for (const std::int64_t ipu : range(device.ipusPerReplica)) {
      const Chip& chip = chipOf(replica, ipu);
      chip.run(step, ipu, announcementCode(device.target, chip.buses), completion);
    }
  };
  gather(replica, step, sync, [this, &step, replica, announce, ended] {
    gather(replica, step, announce, [this, ended] { ended(run_.now()); });
  });
}

void ClockedChips::feedChannels(const Order& order, const Ended& ended) {
  const Step& step = *order.step;
  const auto setUp = [&](Completion& completion) {
    if (const auto* const copy = step.as<StreamCopy>()) {
      chipOf(order.replicas[0], step.places[0].ipu).contextsOf(step.places[0].tileSet).serve(*copy, completion);
      return;
    }
    checkBounds(run_.device, step);
    for (const std::int64_t ipu : range(run_.device.ipusPerReplica)) {
      const ExchangeCode code = linkCodeOf(run_, step, ipu);
      for (const std::int64_t replica : order.replicas) chipOf(replica, ipu).run(step, ipu, code, completion);
    }
  };
  gather(order.replicas[0], step, setUp, [this, ended] { ended(run_.now()); });
}

}  // namespace tilestep::emu
