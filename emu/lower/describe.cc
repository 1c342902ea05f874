// The device program as a profile shows it.

#include <algorithm>
#include <numeric>

#include "emu/device/consignments.h"
#include "emu/device/remote_map.h"
#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

using traces::StepKind;

class Describer {
 public:
  explicit Describer(DeviceProgram& device) : device_(device), target_(device.target), out_(device.description) {}

  void run() {
    out_.machine = {target_.name,           toToml(target_), target_.clockHz,
                    target_.tile.count,     device_.ioTiles, target_.tile.memoryBytes.count(),
                    device_.ipusPerReplica, device_.replicas};
    addNetwork();
    for (const auto& [name, root] : device_.entries) out_.entries[name] = add(root);
    // A stream copy's buffers are live through all three of its steps.
    Ints positions;
    for (const StepId id : device_.order) {
      positions.push_back(std::ssize(out_.liveness));
      for (const std::int64_t part : range(device_[id].profileStepCount())) {
        out_.liveness.push_back(device_[id].profileStep + part);
      }
    }
    positions.push_back(std::ssize(out_.liveness));
    addBuffers(positions);
    out_.offChip = RemoteMap::buffersOf(device_);
  }

 private:
  void addNetwork() {
    const Topology& topology = device_.topology;
    traces::Network& network = out_.network = {target_.ipuLink.isListed() ? "list" : target_.ipuLink.topology,
                                               topology.ipusPerRack(), target_.gatewayLink.ipus};
    for (const Node& node : topology.nodes()) network.nodes.push_back({node.name, node.rack});
    for (const Link& link : topology.links()) network.links.push_back({link.from, link.to, link.bytesPerSecond});
  }

  std::int64_t add(StepId id) {
    Step& step = device_[id];
    if (step.profileStep >= 0) return step.profileStep;
    traces::Step described{.name = step.name, .operation = step.operation, .shares = step.shares};
    for (const StepId child : step.children) {
      if (device_[child].is<Probe>()) continue;
      const std::int64_t first = add(child);
      for (const std::int64_t part : range(device_[child].profileStepCount())) {
        described.children.push_back(first + part);
      }
    }
    for (std::size_t i = 0; i < step.places.size(); ++i) {
      described.parts.push_back({step.places[i].ipu, step.places[i].tileSet == TileSet::Io,
                                 step.cyclesByTile.empty() ? -1 : step.cyclesByTile[i]});
    }
    step.profileStep = std::ssize(out_.steps);
    out_.steps.push_back(std::move(described));
    std::visit([&](const auto& action) { detail(step, action, out_.steps.back()); }, step.action);
    return step.profileStep;
  }

  static void detail(const Step& /*step*/, const Sequence& /*action*/, traces::Step& out) {
    out.kind = StepKind::Sequence;
  }
  static void detail(const Step& /*step*/, const Probe& /*action*/, traces::Step& /*out*/) {}
  static void detail(const Step& /*step*/, const Call& /*action*/, traces::Step& out) { out.kind = StepKind::Call; }
  static void detail(const Step& /*step*/, const Branch& /*action*/, traces::Step& out) { out.kind = StepKind::Branch; }

  static void detail(const Step& /*step*/, const Repeat& repeat, traces::Step& out) {
    out.kind = StepKind::Repeat;
    out.trips = repeat.trips;
  }

  void detail(const Step& step, const ComputeSet& set, traces::Step& out) const {
    constexpr double mostFlops = 0x1p62;
    const double iterations =
        std::accumulate(set.grid.shape.begin(), set.grid.shape.end(), 1.0, std::multiplies<double>());
    const std::int64_t peak = set.vertex->peakRate(target_) * device_.tilesOf(step.places[0].tileSet).count;
    out.kind = StepKind::Compute;
    out.vertex = set.vertex->name();
    out.flops = static_cast<std::int64_t>(
        std::min(mostFlops, iterations * static_cast<double>(set.vertex->flopsPerIteration())));
    out.lowerBound = peak == 0 ? 0 : iterations / static_cast<double>(peak);
  }

  static void detail(const Step& /*step*/, const LocalCopy& /*action*/, traces::Step& out) {
    out.kind = StepKind::Compute;
    out.vertex = "copy";
  }

  void detail(const Step& step, const Exchange& exchange, traces::Step& out) {
    out.kind = StepKind::Exchange;
    countBytes(step, exchange.transfers, out);
    std::vector<const TransferPlan*> plans;
    for (const Transfer& transfer : exchange.transfers) plans.push_back(transfer.plan.get());
    const auto [entry, isNew] = busiestPorts_.try_emplace(plans);
    for (std::int64_t tile = 0; isNew && tile < target_.tile.count; ++tile) {
      Cycles sending, receiving;
      for (const TransferPlan* const plan : plans) {
        sending += plan->sending[tile].busy;
        receiving += plan->receiving[tile].busy;
      }
      entry->second = std::max({entry->second, sending, receiving});
    }
    out.lowerBound = entry->second.real();
  }

  void detail(const Step& step, const LinkExchange& exchange, traces::Step& out) const {
    out.kind = StepKind::LinkExchange;
    countBytes(step, exchange.transfers, out);
    std::map<std::int64_t, Bytes> carried;
    for (const Consignment& consignment : consignmentsOf(device_, exchange, replicasAt(exchange, 0))) {
      for (const std::int64_t link : device_.topology.route(consignment.fromIpu, consignment.toIpu)) {
        carried[link] += consignment.traffic.payload;
      }
    }
    for (const auto& [link, bytes] : carried) {
      out.lowerBound =
          std::max(out.lowerBound, bytes.real() * target_.clockHz / device_.topology.links()[link].bytesPerSecond);
    }
  }

  void detail(const Step& step, const StreamCopy& copy, traces::Step& out) {
    traces::Step mid = out, end = out;
    std::tie(out.kind, mid.kind, end.kind) =
        std::tuple(StepKind::StreamBegin, StepKind::StreamMid, StepKind::StreamEnd);
    std::tie(out.name, end.name) = std::tuple(step.name + " begin", step.name + " end");
    traces::StepPart& part = mid.parts[0];
    double onHostLink = 0, inRemoteMemory = 0;
    for (const HostTransfer& transfer : copy.transfers) {
      (transfer.toDevice() ? part.bytesIn : part.bytesOut) += transfer.data.type.bytes();
      (transfer.remoteBuffer ? inRemoteMemory : onHostLink) += transfer.traffic.payload.real();
    }
    mid.lowerBound = target_.clockHz * std::max(onHostLink / target_.hostLink.bytesPerSecond,
                                                inRemoteMemory / target_.remoteMemory.bytesPerSecond);
    out_.steps.insert(out_.steps.end(), {mid, end});
  }

  void countBytes(const Step& step, const std::vector<Transfer>& transfers, traces::Step& out) const {
    const auto partOf = [&](BufferId buffer) -> traces::StepPart& {
      return out.parts[std::ranges::find(step.places, device_[buffer].place) - step.places.begin()];
    };
    for (const Transfer& transfer : transfers) {
      partOf(transfer.target).bytesIn += transfer.plan->receivedBytes.count();
      for (std::size_t i = 0; const Bytes bytes : transfer.plan->sentBytesBySource) {
        if (const BufferId source = transfer.sources[i++].buffer) partOf(source).bytesOut += bytes.count();
      }
    }
  }

  void addBuffers(const Ints& positions) {
    for (const CodeSegment& segment : device_.code) {
      out_.buffers.push_back(
          {segment.name, segment.kind, -1, segment.ipu, std::ssize(out_.tables), segment.address.count()});
      Ints& sizes = out_.tables.emplace_back().values;
      for (const Bytes bytes : segment.byTile) sizes.push_back(bytes.count());
      while (!sizes.empty() && sizes.back() == 0) sizes.pop_back();
    }
    const std::int64_t last = std::ssize(device_.order) - 1;
    for (const Buffer& buffer : device_.buffers) {
      if (buffer.tiles.count == 0 || (!buffer.isAlwaysLive() && (buffer.firstLive < 0 || last < 0))) continue;
      out_.buffers.push_back({buffer.name, buffer.kind, buffer.operation, buffer.place.ipu,
                              tableOf(buffer.tiles, buffer.bytes), buffer.address.count()});
      if (!buffer.isAlwaysLive()) {
        out_.buffers.back().live = {
            {positions[std::min(buffer.firstLive, last)], positions[std::min(buffer.lastLive, last) + 1]}};
      }
    }
  }

  std::int64_t tableOf(TileRange tiles, Bytes bytes) {
    const auto [entry, isNew] = uniformTables_.try_emplace({tiles, bytes}, std::ssize(out_.tables));
    if (isNew) out_.tables.push_back({tiles.first, Ints(tiles.count, bytes.count())});
    return entry->second;
  }

  DeviceProgram& device_;
  const Target& target_;
  traces::StaticProgram& out_;
  std::map<std::vector<const TransferPlan*>, Cycles> busiestPorts_;
  std::map<std::pair<TileRange, Bytes>, std::int64_t> uniformTables_;
};

}  // namespace

void describe(DeviceProgram& device) { Describer(device).run(); }

}  // namespace tilestep::emu
