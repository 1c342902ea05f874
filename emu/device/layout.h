#pragma once

#include <optional>

#include "ir/numerics/shape.h"

namespace tilestep::emu {

/// Consecutive tiles of one IPU.
struct TileRange {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  bool contains(std::int64_t tile) const { return tile >= first && tile < end(); }
  bool overlaps(TileRange other) const { return first < other.end() && other.first < end(); }
  auto operator<=>(const TileRange&) const = default;
};

struct Box {
  Ints start;
  Shape size;
};

/// A shape cut into a grid of equal blocks, smaller only at the far edges, with one block on each of a run of tiles.
/// For a tensor, each block is stored densely in row-major order. For a loop nest, each is one vertex's work.
struct Layout {
  Shape shape;
  Shape block;
  Ints tileStrides;  ///< From one block's tile to the next one's along each axis; 0 for an axis that is not cut.
  std::int64_t firstTile = 0;

  /// With tiles in row-major order of the blocks.
  static Layout rowMajor(Shape shape, Shape block, std::int64_t firstTile);

  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t parts(std::int64_t axis) const { return ceilDiv(shape[axis], block[axis]); }
  TileRange tiles() const;
  /// Sets `box` to the block of one of tiles(). It reuses the box's memory.
  void boxOn(std::int64_t tile, Box& box) const;

  /// The same bytes on the same tiles, seen as a reshaped or transposed tensor, if those still form a grid.
  std::optional<Layout> reshaped(const Shape& to) const;
  std::optional<Layout> transposed(const Ints& permutation) const;

  auto operator<=>(const Layout&) const = default;
};

/// Axes of two shapes that hold the same elements under a reshape. Axes of size 1 are in no group.
struct ReshapeGroup {
  Ints from;
  Ints to;
};

/// The finest such groups. The shapes have the same, positive, number of elements.
std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to);

}  // namespace tilestep::emu
