#include "emu/lower/exchange/transfer_planner.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "emu/device/timing_rules.h"
#include "emu/lower/exchange/patches.h"
#include "emu/lower/exchange/schedule.h"
#include "ir/base/interruption.h"

namespace tilestep::emu {
namespace {

using Loop = StridedCopy::Loop;

/// To set up a copy vertex's pointers for one patch; assumed.
constexpr std::int64_t issuesPerPatch = 6;

void append(Ints& key, const Ints& values) {
  key.push_back(std::ssize(values));
  key.insert(key.end(), values.begin(), values.end());
}

void append(Ints& key, const Layout& layout) {
  for (const Ints* values : {&layout.shape, &layout.block, &layout.tileStrides}) append(key, *values);
  key.push_back(layout.firstTile);
}

/// All that a plan depends on: the view's structure, but not its buffers or fill values.
void append(Ints& key, const View& view) {
  key.insert(key.end(), {static_cast<std::int64_t>(view->kind), view->elementBytes, view->axis});
  for (const Ints* values : {&view->shape, &view->permutation, &view->starts, &view->steps}) append(key, *values);
  append(key, view->layout);
  for (const View& input : view->inputs) append(key, input);
}

std::vector<Source> sourcesOf(const View& view) {
  std::vector<Source> sources;
  mapLeaves(view, [&](const View& leaf) {
    sources.push_back({.buffer = leaf->buffer});
    if (!leaf->buffer) std::ranges::copy(leaf->value.bytes(), sources.back().fill.begin());
    return leaf;
  });
  return sources;
}

/// A patch as pieces that are contiguous on both sides, or on the target's side for a repeated element.
struct Runs {
  Runs(std::span<const Loop> loops, std::int64_t elementBytes) {
    std::int64_t length = 1;
    auto loop = loops.rbegin();
    const bool repeats = loop != loops.rend() && loop->sourceStride == 0;
    for (; loop != loops.rend() && loop->targetStride == length && loop->sourceStride == (repeats ? 0 : length);
         ++loop) {
      length *= loop->count;
    }
    for (; loop != loops.rend(); ++loop) count *= loop->count;
    bytes = Bytes{length * elementBytes};
  }

  std::int64_t count = 1;
  Bytes bytes;
};

/// Collects patches as the messages of a plan.
class PlanBuilder {
 public:
  PlanBuilder(const Target& target, std::int64_t elementBytes, Bytes portBytes, bool keepPatterns,
              bool crossesLinks = false)
      : target_(target), keepPatterns_(keepPatterns), crossesLinks_(crossesLinks) {
    plan.elementBytes = elementBytes;
    plan.portBytes = portBytes;
    plan.sentBytesByTile.resize(target.tile.count);
    for (Ints* counts : {&plan.messagesSentByTile, &plan.messagesHeardByTile, &plan.copyIssuesByTile}) {
      counts->resize(target.tile.count);
    }
  }

  void add(const Patch& patch) {
    const Runs runs(patch.loops, plan.elementBytes);
    const Bytes bytes = runs.count * runs.bytes;
    plan.messages.push_back({.sender = static_cast<std::int32_t>(patch.tile),
                             .source = static_cast<std::int32_t>(patch.leaf),
                             .pattern = keepPatterns_ ? intern(patch.loops) : 0,
                             .sourceOffset = static_cast<std::int32_t>(patch.sourceOffset * plan.elementBytes),
                             .targetOffset = patch.targetOffset * plan.elementBytes,
                             .cycles = cyclesToMove(runs.count * roundUp(runs.bytes, wordBytes), plan.portBytes)});
    // A transposition moves a word an issue: it swaps the halves of words in registers.
    issues_ +=
        issuesPerPatch + (runs.bytes < wordBytes ? ceilDiv(bytes, wordBytes)
                                                 : runs.count * ceilDiv(runs.bytes, target_.tile.copyBytesPerCycle));
    boxBytes_ += bytes;
    isDense_ = isDense_ && runs.count == 1 && patch.tile != Message::self &&
               (patch.loops.empty() || patch.loops.back().sourceStride == 1);
    if (patch.tile == Message::self) return;
    plan.sentBytesBySource.resize(std::max(std::ssize(plan.sentBytesBySource), patch.leaf + 1));
    plan.sentBytesBySource[patch.leaf] += bytes;
    plan.sentBytesByTile[patch.tile] += bytes;
    ++plan.messagesSentByTile[patch.tile];
    if (crossesLinks_) pack(patch, bytes);
  }

  /// Ends the box that the patches since the last call make up.
  void deliverTo(std::vector<std::int32_t> listeners) {
    interruptionPoint();
    const std::int64_t first = plan.deliveries.empty() ? 0 : plan.deliveries.back().endMessage;
    for (const std::int32_t tile : listeners) {
      plan.copyIssuesByTile[tile] = issues_;
      plan.messagesHeardByTile[tile] = std::ssize(plan.messages) - first;
    }
    plan.largestBoxBytes = std::max(plan.largestBoxBytes, boxBytes_);
    plan.receivedBytes += boxBytes_ * std::ssize(listeners);
    plan.deliveries.push_back({first, std::ssize(plan.messages), boxBytes_, std::move(listeners)});
    issues_ = 0;
    boxBytes_ = {};
  }

  /// Sets isLocal and inPlace.
  void findShortcuts() {
    plan.isLocal = std::ranges::all_of(plan.deliveries, [&](const Delivery& delivery) {
      const auto staysHome = [&](const Message& message) {
        return message.sender == Message::self ||
               (delivery.listeners.size() == 1 && message.sender == delivery.listeners[0]);
      };
      return std::all_of(plan.messages.begin() + delivery.firstMessage, plan.messages.begin() + delivery.endMessage,
                         staysHome);
    });
    if (!plan.isLocal || !isDense_ || plan.messages.size() != plan.deliveries.size()) return;
    const Message& first = plan.messages.front();
    const auto isAlike = [&](const Message& message) {
      return message.source == first.source && message.sourceOffset == first.sourceOffset;
    };
    if (std::ranges::all_of(plan.messages, isAlike)) plan.inPlace = {first.source, Bytes{first.sourceOffset}};
  }

  std::shared_ptr<const TransferPlan> finish() {
    if (!keepPatterns_) {
      plan.messages = std::vector<Message>();
      plan.deliveries = std::vector<Delivery>();
    }
    plan.messages.shrink_to_fit();
    return std::make_shared<const TransferPlan>(std::move(plan));
  }

  TransferPlan plan;

 private:
  /// Adds bytes to the packets of their tile and source.
  void pack(const Patch& patch, Bytes bytes) {
    plan.trafficBySource.resize(plan.sentBytesBySource.size());
    Bytes& packed = packedBytes_[patch.leaf * target_.tile.count + patch.tile];
    const LinkTraffic before = packetsOf(target_, packed), after = packetsOf(target_, packed += bytes);
    plan.trafficBySource[patch.leaf] += {bytes, after.wireBytes - before.wireBytes, after.packets - before.packets};
  }

  std::int32_t intern(std::span<const Loop> loops) {
    key_.assign(reinterpret_cast<const char*>(loops.data()), loops.size_bytes());
    const auto [entry, isNew] = patterns_.try_emplace(key_, static_cast<std::int32_t>(plan.patterns.size()));
    if (isNew) plan.patterns.emplace_back(plan.elementBytes, loops);
    return entry->second;
  }

  const Target& target_;
  bool keepPatterns_;
  bool crossesLinks_;
  std::unordered_map<std::int64_t, Bytes> packedBytes_;
  std::int64_t issues_ = 0;
  Bytes boxBytes_;
  bool isDense_ = true;
  std::string key_;
  std::unordered_map<std::string, std::int32_t> patterns_;
};

/// One box of an operand, and the tiles that read it.
struct Demand {
  Box box;
  std::vector<std::int32_t> listeners;
};

std::vector<Demand> demandsOf(const Layout& grid, const Access& access) {
  std::vector<bool> used;
  for (const std::int64_t loop : range(grid.rank())) used.push_back(access.uses(loop));
  const TileRange tiles = grid.tiles();
  Ints demandOfFirstListener(tiles.count, -1);
  std::vector<Demand> demands;
  Box block;
  for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
    grid.boxOn(tile, block);
    std::int64_t firstListener = 0;
    for (std::int64_t loop = 0; loop < grid.rank(); ++loop) {
      if (used[loop]) firstListener += block.start[loop] / grid.block[loop] * grid.tileStrides[loop];
    }
    if (std::int64_t& index = demandOfFirstListener[firstListener]; index < 0) {
      index = std::ssize(demands);
      Box& box = demands.emplace_back().box;
      for (const AxisAccess& axis : access.axes) {
        box.start.push_back(axis.start(block.start));
        box.size.push_back(axis.reach(block.size));
      }
    }
    demands[demandOfFirstListener[firstListener]].listeners.push_back(static_cast<std::int32_t>(tile));
  }
  return demands;
}

/// Boxes that differ only along axes where the view repeats have the same content, so one multicast serves them all.
std::vector<Demand> withoutRepeats(std::vector<Demand> demands, const View& view) {
  const std::vector<bool> repeats = repeatingAxes(view);
  if (std::ranges::none_of(range(view->rank()),
                           [&](std::int64_t axis) { return repeats[axis] && view->shape[axis] > 1; })) {
    return demands;
  }
  std::map<std::pair<Ints, Shape>, std::size_t> byContent;
  std::vector<Demand> distinct;
  for (Demand& demand : demands) {
    for (const std::int64_t axis : range(view->rank())) demand.box.start[axis] *= repeats[axis] ? 0 : 1;
    const auto [entry, isNew] = byContent.try_emplace({demand.box.start, demand.box.size}, distinct.size());
    if (isNew) distinct.push_back({demand.box});
    std::ranges::copy(demand.listeners, std::back_inserter(distinct[entry->second].listeners));
  }
  return distinct;
}

/// Without multicast, a box is sent anew to each tile that reads it.
std::vector<Demand> oneToEach(const std::vector<Demand>& demands) {
  std::vector<Demand> single;
  for (const Demand& demand : demands) {
    for (const std::int32_t tile : demand.listeners) single.push_back({demand.box, {tile}});
  }
  return single;
}

/// Whether a few senders would hold the exchange up by sending the same elements over and over.
bool isHeldUpByRepeats(const TransferPlan& plan, const View& view, const Box& box) {
  constexpr std::int64_t times = 4;
  if (std::ranges::max(plan.sentBytesByTile) < times * plan.largestBoxBytes) return false;
  std::int64_t distinct = 0;
  forEachPatch(view, box, [&](const Patch& patch) {
    std::int64_t elements = 1;
    for (const Loop& loop : patch.loops) elements *= loop.sourceStride == 0 ? 1 : loop.count;
    distinct += elements;
  });
  return times * distinct <= product(box.size);
}

/// A receiver writes words one after another, so it cannot transpose what it hears.
bool mostlyTransposes(const View& view, const Box& box) {
  Bytes balance;
  forEachPatch(view, box, [&](const Patch& patch) {
    const auto readsOn = std::ranges::find(patch.loops, 1, &Loop::sourceStride);
    const Runs runs(patch.loops, 1);
    const bool transposes = readsOn != patch.loops.end() && readsOn != patch.loops.end() - 1 && runs.bytes == 1_bytes;
    balance += runs.count * runs.bytes * (transposes ? 1 : -1);
  });
  return balance > 0_bytes;
}

/// Sends each element of a patch once and in its source's order, to land packed at `offset`, and has `arranging` copy
/// it into place from there.
void addPacked(const Patch& patch, std::int64_t& offset, PlanBuilder& sending, PlanBuilder& arranging) {
  std::vector<Loop> packed(patch.loops.begin(), patch.loops.end()), unpacked = packed;
  Ints order = range(std::ssize(packed));
  std::erase_if(order, [&](std::int64_t i) { return patch.loops[i].sourceStride == 0; });
  packed.resize(order.size());
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int64_t i) { return std::abs(patch.loops[i].sourceStride); });
  std::int64_t elements = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    packed[i] = {patch.loops[order[i]].count, patch.loops[order[i]].sourceStride, elements};
    unpacked[order[i]].sourceStride = elements;
    elements *= packed[i].count;
  }
  sending.add({patch.leaf, patch.tile, patch.sourceOffset, offset, packed});
  arranging.add({0, Message::self, offset, patch.targetOffset, unpacked});
  offset += elements;
}

/// A plan whose listeners put what they have heard in place.
TransferPlan arrangedAfterwards(const View& view, const std::vector<Demand>& demands, PlanBuilder sending,
                                PlanBuilder arranging) {
  for (const Demand& demand : demands) {
    std::int64_t offset = 0;
    forEachPatch(view, demand.box, [&](const Patch& patch) { addPacked(patch, offset, sending, arranging); });
    sending.deliverTo(demand.listeners);
    arranging.deliverTo(demand.listeners);
  }
  arranging.plan.isLocal = true;
  sending.plan.rearrangement = arranging.finish();
  return std::move(sending.plan);
}

/// A plan whose senders first copy each patch into the order of its box, and send it from there.
TransferPlan arrangedFirst(const View& view, const std::vector<Demand>& demands, PlanBuilder sending,
                           PlanBuilder arranging) {
  struct Outbox {
    std::vector<std::pair<Patch, std::vector<Loop>>> copies;
    std::int64_t elements = 0;
  };
  std::map<std::int64_t, Outbox> outboxes;
  for (const Demand& demand : demands) {
    forEachPatch(view, demand.box, [&](const Patch& patch) {
      if (patch.tile == Message::self) {
        sending.add(patch);
        return;
      }
      Outbox& outbox = outboxes[patch.tile];
      std::vector<Loop> copied(patch.loops.begin(), patch.loops.end()), sent = copied;
      std::int64_t elements = 1;
      for (std::size_t i = sent.size(); i-- > 0; elements *= sent[i].count) {
        copied[i].targetStride = sent[i].sourceStride = elements;
      }
      sending.add({patch.leaf, patch.tile, outbox.elements, patch.targetOffset, sent});
      outbox.copies.emplace_back(Patch{patch.leaf, patch.tile, patch.sourceOffset, outbox.elements}, std::move(copied));
      outbox.elements += elements;
    });
    sending.deliverTo(demand.listeners);
  }
  for (auto& [tile, outbox] : outboxes) {
    for (auto& [patch, loops] : outbox.copies) {
      patch.loops = loops;
      arranging.add(patch);
    }
    arranging.deliverTo({static_cast<std::int32_t>(tile)});
  }
  arranging.plan.isLocal = true;
  sending.plan.preparation = arranging.finish();
  return std::move(sending.plan);
}

/// Whether the tiles of each pair of a grid read the same box, so that they can share both their buses.
bool isReadInPairs(const Target& target, const Layout& grid, const Access& access) {
  const auto loop = std::ranges::find(grid.tileStrides, 1) - grid.tileStrides.begin();
  return target.exchange.pairedRate() > target.exchange.bytesPerCycle && loop < grid.rank() && !access.uses(loop) &&
         grid.parts(loop) % 2 == 0 && grid.firstTile % 2 == 0;
}

}  // namespace

Transfer TransferPlanner::toTiles(const View& view, const Layout& grid, const Access& access, Reach reach) {
  const bool onSameIpu = reach != Reach::OverLinks;
  Ints key{static_cast<std::int64_t>(reach)};
  append(key, view);
  append(key, grid);
  for (const AxisAccess& axis : access.axes) {
    append(key, {axis.loop, axis.scale, axis.halo, axis.secondLoop, axis.secondScale});
  }
  std::shared_ptr<const TransferPlan>& cached = plans_[key];
  if (cached) return {cached, sourcesOf(view)};

  const bool paired = onSameIpu && isReadInPairs(target_, grid, access);
  const auto newBuilder = [&] {
    const Bytes portBytes = paired ? target_.exchange.pairedRate() : target_.exchange.bytesPerCycle;
    return PlanBuilder(target_, view->elementBytes, portBytes, keepMessages_, !onSameIpu);
  };
  PlanBuilder direct = newBuilder();
  direct.plan.messages = std::move(spareMessages_);
  // A box that no tile could hold is not worth cutting up: the program will be refused.
  direct.plan.largestBoxBytes = Bytes{access.elements(grid.block) * view->elementBytes};
  const bool fits = direct.plan.largestBoxBytes <= 4 * target_.tile.memoryBytes + 1024_KiB;
  std::vector<Demand> demands = fits ? withoutRepeats(demandsOf(grid, access), view) : std::vector<Demand>();
  if (!target_.exchange.multicast) demands = oneToEach(demands);
  for (const Demand& demand : demands) {
    forEachPatch(view, demand.box, [&](const Patch& patch) { direct.add(patch); });
    direct.deliverTo(demand.listeners);
  }
  if (onSameIpu && fits) direct.findShortcuts();

  if (!direct.plan.isLocal && fits &&
      (mostlyTransposes(view, demands.front().box) || isHeldUpByRepeats(direct.plan, view, demands.front().box))) {
    // Whichever side has less to hold does it. For an operand that many tiles hear, that is the senders.
    const bool sendersHoldLess = std::ranges::max(direct.plan.sentBytesByTile) <= direct.plan.largestBoxBytes;
    const auto arranged = reach == Reach::SameGroup && sendersHoldLess ? arrangedFirst : arrangedAfterwards;
    direct.plan = arranged(view, demands, newBuilder(), newBuilder());
  }
  // What is heard may be less than the box that it fills.
  if (direct.plan.rearrangement) direct.plan.largestBoxBytes = direct.plan.rearrangement->largestBoxBytes;
  if (!direct.plan.isLocal) scheduleMessages(direct.plan, target_, paired);
  spareMessages_ = std::exchange(direct.plan.messages, {});
  if (keepMessages_) direct.plan.messages = spareMessages_;
  spareMessages_.clear();
  cached = direct.finish();
  return {cached, sourcesOf(view)};
}

std::shared_ptr<const TransferPlan> TransferPlanner::ofParcels(
    const std::vector<std::pair<std::vector<std::int32_t>, std::vector<Parcel>>>& boxes, bool paired,
    Reach reach) const {
  PlanBuilder builder(target_, 1, paired ? target_.exchange.pairedRate() : target_.exchange.bytesPerCycle,
                      keepMessages_, reach == Reach::OverLinks);
  for (const auto& [listeners, parcels] : boxes) {
    for (const Parcel& parcel : parcels) {
      const Loop bytes{parcel.bytes.count(), 1, 1};
      builder.add({.tile = parcel.sender, .loops = {&bytes, 1}});
    }
    builder.deliverTo(listeners);
  }
  scheduleMessages(builder.plan, target_, paired);
  return builder.finish();
}

Transfer TransferPlanner::toHost(const View& view) {
  Ints key{-1};
  append(key, view);
  std::shared_ptr<const TransferPlan>& cached = plans_[key];
  if (!cached) {
    PlanBuilder builder(target_, view->elementBytes, target_.exchange.bytesPerCycle, keepMessages_);
    forEachPatch(view, {Ints(view->shape.size(), 0), view->shape}, [&](const Patch& patch) { builder.add(patch); });
    builder.deliverTo({});
    cached = builder.finish();
  }
  return {cached, sourcesOf(view)};
}

}  // namespace tilestep::emu
