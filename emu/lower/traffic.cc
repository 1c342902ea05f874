#include "emu/lower/traffic.h"

#include <algorithm>
#include <map>

#include "emu/lower/emitter.h"
#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

using Tiles = std::vector<std::int32_t>;
using Parcels = std::vector<TransferPlanner::Parcel>;
/// By the IPU that sends, the IPU that hears, and the tiles of that.
using Sorted = std::map<std::pair<std::int64_t, std::int64_t>, std::map<Tiles, Parcels>>;

Sorted sortByListeners(const Traffic& traffic, const Target& target) {
  const std::int64_t tiles = target.tile.count;
  Sorted sorted;
  Ints listeners;
  Tiles together;
  for (std::size_t message = 0, first = 0; message < traffic.senders.size(); first += listeners.size(), ++message) {
    const std::span all = traffic.listeners.subspan(first, traffic.listenerCounts[message]);
    listeners.assign(all.begin(), all.end());
    std::ranges::sort(listeners);
    const std::int64_t sender = traffic.senders[message];
    for (auto listener = listeners.begin(); listener != listeners.end();) {
      const std::int64_t ipu = *listener / tiles;
      together.assign(1, static_cast<std::int32_t>(*listener++ % tiles));
      while (target.exchange.multicast && listener != listeners.end() && *listener / tiles == ipu) {
        together.push_back(static_cast<std::int32_t>(*listener++ % tiles));
      }
      sorted[{sender / tiles, ipu}][together].push_back({sender % tiles, Bytes{traffic.bytes[message]}});
    }
  }
  return sorted;
}

bool arePairs(const Tiles& tiles) {
  for (std::size_t i = 0; i < tiles.size(); i += 2) {
    if (tiles[i] % 2 != 0 || i + 1 == tiles.size() || tiles[i + 1] != tiles[i] + 1) return false;
  }
  return true;
}

/// The boxes of one transfer, in which a tile listens to one at most.
struct Layer {
  bool isPaired = false;
  std::vector<bool> isListening;
  std::vector<std::pair<Tiles, Parcels>> boxes;
};

std::vector<Layer> layersOf(std::map<Tiles, Parcels> boxes, const Target& target, bool mayPair) {
  std::vector<Layer> layers;
  for (auto& box : boxes) {
    const Tiles& listeners = box.first;
    const bool isPaired = mayPair && arePairs(listeners);
    auto layer = std::ranges::find_if(layers, [&](const Layer& each) {
      return each.isPaired == isPaired &&
             std::ranges::none_of(listeners, [&](std::int32_t tile) { return each.isListening[tile]; });
    });
    if (layer == layers.end()) layer = layers.insert(layer, {isPaired, std::vector<bool>(target.tile.count)});
    for (const std::int32_t tile : listeners) layer->isListening[tile] = true;
    layer->boxes.emplace_back(listeners, std::move(box.second));
  }
  return layers;
}

void emitExchanges(Emitter& emitter, const TransferPlanner& planner, const Traffic& traffic) {
  const Target& target = emitter.device.target;
  const Bytes longest{std::ranges::max(traffic.bytes)};
  std::vector<BufferId> outboxes, inboxes;
  for (const std::int64_t ipu : range(emitter.device.ipusPerReplica)) {
    for (auto [name, buffers] : {std::pair("outbox", &outboxes), std::pair("inbox", &inboxes)}) {
      buffers->push_back(emitter.storage.addBuffer(name, traces::BufferKind::Message, {ipu}, emitter.tiles(), longest));
    }
  }
  std::vector<Transfer> transfers;
  for (auto& [ipus, boxes] : sortByListeners(traffic, target)) {
    const bool isOnChip = ipus.first == ipus.second;
    const bool mayPair = isOnChip && target.exchange.pairedRate() > target.exchange.bytesPerCycle;
    for (const Layer& layer : layersOf(std::move(boxes), target, mayPair)) {
      transfers.push_back(
          {planner.ofParcels(layer.boxes, layer.isPaired, isOnChip ? Reach::SameGroup : Reach::OverLinks),
           {{.buffer = outboxes[ipus.first]}},
           inboxes[ipus.second]});
    }
  }
  emitter.carryOut(std::move(transfers));
}

}  // namespace

DeviceProgram lower(const Traffic& traffic, const Target& target, bool keepsMessages) {
  checkChoices(target);
  const std::int64_t lastTile = std::max(std::ranges::max(traffic.senders), std::ranges::max(traffic.listeners));
  DeviceProgram device{.target = target, .ipusPerReplica = lastTile / target.tile.count + 1};
  device.topology = Topology(target, device.ipusPerReplica);
  TransferPlanner planner(target, keepsMessages);
  Emitter emitter(device, planner);
  device.entries["main"] = emitter.sequence("main", [&](StepId body) {
    emitter.storage.routine = body;
    emitter.beginOp({.context = {.origin = {.type = "Traffic", .name = traffic.name}}});
    emitExchanges(emitter, planner, traffic);
  });
  allocate(device);
  timeSteps(device);
  describe(device);
  return device;
}

}  // namespace tilestep::emu
