#pragma once

#include "emu/vertices/vertices.h"

namespace tilestep::emu {

/// A block of a contraction's loop nest (c, k..., n, g, o, y...).
struct ProductBlock {
  explicit ProductBlock(const Shape& block)
      : axes((block.size() - 4) / 2),
        window(&block[1], axes),
        positions(block.data() + 4 + axes, axes),
        in(block[0]),
        batch(block[1 + axes]),
        groups(block[2 + axes]),
        out(block[3 + axes]) {
    for (const std::int64_t size : window) taps *= size;
    for (const std::int64_t size : positions) field *= size;
  }

  std::size_t axes;
  std::span<const std::int64_t> window;
  std::span<const std::int64_t> positions;
  std::int64_t in;
  std::int64_t batch;
  std::int64_t groups;
  std::int64_t out;
  std::int64_t taps = 1;
  std::int64_t field = 1;
};

/// All that a contraction vertex takes for one block: by its method, or without one by the cheapest.
VertexCost productCost(const Worker& worker, const Contraction& contraction, const ProductBlock& block);

/// The most multiply-accumulates that a tile can do in a cycle.
std::int64_t peakMacsPerCycle(const Target& target, const Contraction& contraction);

}  // namespace tilestep::emu
