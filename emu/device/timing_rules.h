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

/// No tile's is longer.
inline Cycles longestFabricLatency(const Target& target) {
  const Target::Exchange& fabric = target.exchange;
  return fabric.latencyCycles + fabric.cyclesPerRow * ((target.tile.count - 1) / fabric.tilesPerRow) +
         fabric.cyclesPerColumn * (ceilDiv(fabric.tilesPerRow, tilesPerColumn) / 2);
}

/// An on-chip barrier is a round trip to the controller from the farthest tile that takes part.
inline Cycles barrierCycles(const Target& target, std::int64_t farthestTile) {
  return target.sync.internalCycles + target.sync.cyclesPerRow * (farthestTile / target.exchange.tilesPerRow);
}

/// The exchange-block context that serves a tile. Pairs are dealt out in turn, so that IO tiles reach every context.
inline std::int64_t contextOf(const Target& target, std::int64_t tile) { return tile / 2 % target.hostLink.contexts; }

/// How long `bytes` hold a link.
inline Cycles occupancy(const Target& target, double bytesPerSecond, Bytes bytes) {
  return Cycles{std::llround(std::ceil(static_cast<long double>(bytes.count()) * target.clockHz / bytesPerSecond))};
}

/// The cost of one tile's copy vertex; nothing if the tile has none.
inline std::optional<VertexCost> copyCostOn(const Target& target, const LocalCopy& copy, std::int64_t tile) {
  std::int64_t issues = 0;
  for (const Transfer& transfer : copy.transfers) issues += transfer.plan->copyIssuesByTile[tile];
  if (issues == 0) return {};
  return copyCost(target, issues);
}

}  // namespace tilestep::emu
