#include "emu/device/layout.h"

#include <algorithm>

namespace tilestep::emu {
namespace {

/// One axis of a grid.
struct Cut {
  std::int64_t size = 1;
  std::int64_t block = 1;
  std::int64_t tileStride = 0;

  std::int64_t parts() const { return ceilDiv(size, block); }
};

std::optional<Cut> merge(Cut outer, Cut inner) {
  const std::int64_t size = outer.size * inner.size;
  if (inner.parts() == 1) return Cut{size, outer.block * inner.size, outer.tileStride};
  const bool isEven = inner.size % inner.block == 0 && outer.block == 1;
  if (isEven && outer.tileStride == inner.tileStride * inner.parts()) return Cut{size, inner.block, inner.tileStride};
  return {};
}

/// Splits an inner axis of `size` off `cut`, which becomes the outer one.
std::optional<Cut> splitOff(Cut& cut, std::int64_t size) {
  cut.size /= size;
  if (cut.block % size == 0) {
    cut.block /= size;
    return Cut{size, size, 0};
  }
  if (cut.size > 1 && size % cut.block != 0) return {};
  const Cut inner{size, cut.block, cut.tileStride};
  cut = {cut.size, 1, inner.tileStride * inner.parts()};
  return inner;
}

}  // namespace

Layout Layout::rowMajor(Shape shape, Shape block, std::int64_t firstTile) {
  Layout layout{std::move(shape), std::move(block), {}, firstTile};
  layout.tileStrides.resize(layout.shape.size());
  std::int64_t stride = 1;
  for (std::int64_t axis = layout.rank(); axis-- > 0;) {
    if (layout.parts(axis) > 1) layout.tileStrides[axis] = stride;
    stride *= layout.parts(axis);
  }
  return layout;
}

TileRange Layout::tiles() const {
  std::int64_t count = 1;
  for (std::int64_t axis = 0; axis < rank(); ++axis) count *= parts(axis);
  return {firstTile, count};
}

void Layout::boxOn(std::int64_t tile, Box& box) const {
  box.start.resize(shape.size());
  box.size.resize(shape.size());
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    const std::int64_t part = tileStrides[axis] == 0 ? 0 : (tile - firstTile) / tileStrides[axis] % parts(axis);
    box.start[axis] = part * block[axis];
    box.size[axis] = std::min(block[axis], shape[axis] - box.start[axis]);
  }
}

std::optional<Layout> Layout::reshaped(const Shape& to) const {
  Layout result{to, to, Ints(to.size(), 0), firstTile};
  for (const ReshapeGroup& group : reshapeGroups(shape, to)) {
    std::optional<Cut> whole;
    for (const std::int64_t axis : group.from) {
      const Cut cut{shape[axis], block[axis], tileStrides[axis]};
      whole = whole ? merge(*whole, cut) : cut;
      if (!whole) return {};
    }
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      const std::optional<Cut> cut = splitOff(*whole, to[*axis]);
      if (!cut) return {};
      result.block[*axis] = cut->block;
      result.tileStrides[*axis] = cut->parts() > 1 ? cut->tileStride : 0;
    }
  }
  return result;
}

std::optional<Layout> Layout::transposed(const Ints& permutation) const {
  Ints moved = permutation;
  std::erase_if(moved, [&](std::int64_t axis) { return block[axis] == 1; });
  if (!std::ranges::is_sorted(moved)) return {};
  return Layout{permuted(shape, permutation), permuted(block, permutation), permuted(tileStrides, permutation),
                firstTile};
}

std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to) {
  std::vector<ReshapeGroup> groups;
  std::int64_t fromElements = 1, toElements = 1;
  for (std::int64_t fromAxis = 0, toAxis = 0; fromAxis < std::ssize(from) || fromElements != toElements;) {
    if (fromElements > toElements) {
      if (to[toAxis] > 1) groups.back().to.push_back(toAxis);
      toElements *= to[toAxis++];
      continue;
    }
    if (from[fromAxis] > 1) {
      if (fromElements == toElements) groups.emplace_back();
      groups.back().from.push_back(fromAxis);
    }
    fromElements *= from[fromAxis++];
  }
  return groups;
}

}  // namespace tilestep::emu
