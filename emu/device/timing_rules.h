#pragma once

// Pure functions of the target that both lowering and the machine use.

#include <algorithm>
#include <cmath>

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// The fabric moves whole words.
constexpr Bytes wordBytes{4};

/// A row has this many tiles in each column.
constexpr std::int64_t tilesPerColumn = 4;

/// From a word's leaving any tile to its being stored in `receiver`. Distances count from the first row and column,
/// and the columns form a ring. That the sender's position plays no part is what lets a change of source cost nothing.
inline Cycles fabricLatency(const Target& target, std::int64_t receiver) {
  const Target::Exchange& fabric = target.exchange;
  const std::int64_t row = receiver / fabric.tilesPerRow, column = receiver % fabric.tilesPerRow / tilesPerColumn;
  const std::int64_t columns = std::min(column, ceilDiv(fabric.tilesPerRow, tilesPerColumn) - column);
  return fabric.latencyCycles + fabric.cyclesPerRow * row + fabric.cyclesPerColumn * columns;
}

/// That of the farthest tile, which is in one of the last two rows.
inline Cycles longestFabricLatency(const Target& target) {
  const std::int64_t tiles = target.tile.count;
  Cycles longest;
  for (std::int64_t tile = std::max<std::int64_t>(tiles - 2 * target.exchange.tilesPerRow, 0); tile < tiles; ++tile) {
    longest = std::max(longest, fabricLatency(target, tile));
  }
  return longest;
}

/// An on-chip barrier is a round trip to the controller from the farthest tile that takes part.
inline Cycles barrierCycles(const Target& target, std::int64_t farthestTile) {
  return target.sync.internalCycles + target.sync.cyclesPerRow * (farthestTile / target.exchange.tilesPerRow);
}

/// The exchange-block context that serves a tile. Pairs are dealt out in turn, so that IO tiles reach every context.
inline std::int64_t contextOf(const Target& target, std::int64_t tile) { return tile / 2 % target.hostLink.contexts; }

/// How long `bytes` hold a link. The rate and the clock count as whole numbers, so that no rounding can differ.
inline Cycles occupancy(const Target& target, double bytesPerSecond, Bytes bytes) {
  __extension__ using Wide = __int128;
  const Wide rate = std::llround(bytesPerSecond);
  return Cycles{static_cast<std::int64_t>((Wide{bytes.count()} * std::llround(target.clockHz) + rate - 1) / rate)};
}

/// What a packet takes of a link between IPUs.
inline Bytes packetWireBytes(const Target& target, Bytes payload) {
  return std::max(payload + target.ipuLink.packetHeaderBytes, target.ipuLink.leastPacketBytes);
}

/// The packets that carry one tile's `payload` to another IPU. All but the last are full.
inline LinkTraffic packetsOf(const Target& target, Bytes payload) {
  const Bytes full = target.ipuLink.packetBytes;
  const std::int64_t packets = ceilDiv(payload, full);
  if (packets == 0) return {};
  return {payload,
          (packets - 1) * packetWireBytes(target, full) + packetWireBytes(target, payload - (packets - 1) * full),
          packets};
}

/// The cost of one tile's copy vertex; nothing if the tile has none.
inline std::optional<VertexCost> copyCostOn(const Worker& worker, const LocalCopy& copy, std::int64_t tile) {
  std::int64_t issues = 0;
  for (const Transfer& transfer : copy.transfers) issues += transfer.plan->copyIssuesByTile[tile];
  if (issues == 0) return {};
  return copyCost(worker, issues);
}

}  // namespace tilestep::emu
