#include "emu/machine/clocked/buses.h"

#include <algorithm>
#include <utility>

#include "emu/device/timing_rules.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

/// Follows a word from the first tile both ways round the ring of columns, and then down each column.
std::vector<Cycles> layOutStages(const Target& target) {
  const Target::Exchange& fabric = target.exchange;
  const std::int64_t columns = ceilDiv(fabric.tilesPerRow, tilesPerColumn);
  std::vector<Cycles> byColumn(columns, fabric.latencyCycles);
  for (std::int64_t east = 1, west = columns - 1; east <= west; ++east, --west) {
    byColumn[east] = byColumn[west] = byColumn[east - 1] + fabric.cyclesPerColumn;
  }
  std::vector<Cycles> stages;
  for (const std::int64_t tile : range(target.tile.count)) {
    stages.push_back(tile < fabric.tilesPerRow ? byColumn[tile / tilesPerColumn]
                                               : stages[tile - fabric.tilesPerRow] + fabric.cyclesPerRow);
  }
  return stages;
}

}  // namespace

Buses::Buses(const Target& target, Bytes width)
    : stages_(layOutStages(target)), depth_(std::ranges::max(stages_).count() + 1), width_(width.count()) {
  constexpr std::int64_t mostBytes = std::int64_t{1} << 30;
  if (depth_ > mostBytes / target.tile.count / (width.count() + std::int64_t{sizeof(Cycles)})) {
    throw Error("buses of {} bytes with a latency of {} cycles hold too much for the clocked mode", width, depth_ - 1);
  }
  drivenAt_.resize(depth_ * target.tile.count, Cycles{-1});
  wires_.resize(drivenAt_.size() * width_);
}

std::span<std::byte> Buses::drive(std::int64_t sender, Cycles now) {
  const std::size_t slot = slotOf(sender, now);
  if (std::exchange(drivenAt_[slot], now) == now) return {};
  return std::span(wires_).subspan(slot * width_, width_);
}

std::span<const std::byte> Buses::sample(std::int64_t sender, std::int64_t receiver, Cycles now) const {
  const Cycles left = now - stages_[receiver];
  if (left < 0_cycles || drivenAt_[slotOf(sender, left)] != left) return {};
  return std::span(wires_).subspan(slotOf(sender, left) * width_, width_);
}

}  // namespace tilestep::emu
