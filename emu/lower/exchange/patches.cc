#include "emu/lower/exchange/patches.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

/// Lowering adds a few axes of its own to a tensor's, and reshapes may split loops.
constexpr std::int64_t maxAxes = maxRank + 4;
constexpr std::int64_t maxLoops = maxAxes + 4;
constexpr std::int64_t noAxis = -1;

/// One loop over the elements of a box: each trip moves `step` along an axis of the node that the region has reached.
struct Loop {
  std::int64_t count;
  std::int64_t axis;
  std::int64_t step;
  std::int64_t targetStride;
};

/// Part of a box, in the coordinates of one node of the view. Each node maps it to those of its inputs.
struct Region {
  std::array<std::int64_t, maxAxes> origin;
  std::array<Loop, maxLoops> storage;
  std::int64_t loopCount = 0;
  std::int64_t targetOffset = 0;

  std::span<Loop> loops() { return std::span(storage).first(loopCount); }

  /// The loop that takes the longest steps along an axis, or null if none moves along it.
  Loop* widestOn(std::int64_t axis) {
    Loop* widest = nullptr;
    for (Loop& loop : loops()) {
      if (loop.axis == axis && loop.count > 1 && (widest == nullptr || std::abs(loop.step) > std::abs(widest->step))) {
        widest = &loop;
      }
    }
    return widest;
  }

  /// The lowest and highest coordinates along an axis.
  std::pair<std::int64_t, std::int64_t> reach(std::int64_t axis) {
    std::int64_t low = origin[axis], high = low;
    for (const Loop& loop : loops()) {
      if (loop.axis == axis) (loop.step < 0 ? low : high) += (loop.count - 1) * loop.step;
    }
    return {low, high};
  }
};

struct Interval {
  std::int64_t index;
  std::int64_t begin;
  std::int64_t end;
};

/// Intervals of equal length, which go on below zero.
struct Every {
  std::int64_t length;

  Interval operator()(std::int64_t at) const {
    const std::int64_t index = (at < 0 ? at - length + 1 : at) / length;
    return {index, index * length, (index + 1) * length};
  }
};

/// Calls `visit(interval)` with the region narrowed, in turn, to parts that each stay within one interval of an axis.
template <class Intervals, class Visitor>
void cut(Region& region, std::int64_t axis, const Intervals& intervalAt, const Visitor& visit) {
  const auto [low, high] = region.reach(axis);
  if (const Interval first = intervalAt(low); high < first.end) {
    visit(first);
    return;
  }
  Loop& loop = *region.widestOn(axis);
  const std::int64_t count = std::exchange(loop.count, 1), origin = region.origin[axis], offset = region.targetOffset;
  const auto [firstLow, firstHigh] = region.reach(axis);
  for (std::int64_t trip = 0; trip < count; trip += loop.count) {
    const std::int64_t moved = trip * loop.step;
    region.origin[axis] = origin + moved;
    region.targetOffset = offset + trip * loop.targetStride;
    const Interval interval = intervalAt(firstLow + moved);
    if (firstHigh + moved < interval.end) {
      const std::int64_t room =
          loop.step > 0 ? interval.end - 1 - firstHigh - moved : firstLow + moved - interval.begin;
      loop.count = std::min(room / std::abs(loop.step) + 1, count - trip);
      visit(interval);
    } else {
      loop.count = 1;
      cut(region, axis, intervalAt, visit);
    }
  }
  loop.count = count;
  region.origin[axis] = origin;
  region.targetOffset = offset;
}

std::int64_t leavesOf(const ViewNode& node) {
  std::int64_t count = node.inputs.empty() ? 1 : 0;
  for (const View& input : node.inputs) count += leavesOf(*input);
  return count;
}

class PatchFinder {
 public:
  explicit PatchFinder(const std::function<void(const Patch&)>& visit) : visit_(visit) {}

  /// `leaf` is the number of the node's leftmost leaf.
  void enter(const ViewNode& node, std::int64_t leaf, Region region) {
    switch (node.kind) {
      case Kind::Fill:
        emit(region, {.leaf = leaf}, {});
        break;
      case Kind::Blocks:
        enterBlocks(node.layout, leaf, region, 0, node.layout.firstTile);
        break;
      case Kind::Concat:
      case Kind::Take:
        enterParts(node, leaf, region);
        break;
      case Kind::Reshape:
        flatten(node, region);
        carry(*node.inputs[0], leaf, region, node.inputs[0]->rank() - 1);
        break;
      default:
        ensure(!node.inputs.empty(), "a view is settled before it is fetched");
        mapAxes(node, region);
        enter(*node.inputs[0], leaf, region);
    }
  }

 private:
  static void mapAxes(const ViewNode& node, Region& region) {
    const auto origin = region.origin;
    const Shape& inner = node.inputs[0]->shape;
    for (std::int64_t axis = 0; axis < node.rank(); ++axis) {
      if (node.kind == Kind::Transpose) region.origin[node.permutation[axis]] = origin[axis];
      if (node.kind == Kind::Slice) region.origin[axis] = node.starts[axis] + origin[axis] * node.steps[axis];
      if (node.kind == Kind::Broadcast && inner[axis] == 1) region.origin[axis] = 0;
    }
    for (Loop& loop : region.loops()) {
      if (loop.count == 1) loop.axis = noAxis;
      if (loop.axis == noAxis) continue;
      if (node.kind == Kind::Transpose) loop.axis = node.permutation[loop.axis];
      if (node.kind == Kind::Slice) loop.step *= node.steps[loop.axis];
      if (node.kind == Kind::Broadcast && inner[loop.axis] == 1) loop.axis = noAxis;
    }
  }

  /// Puts each element's row-major position on the last axis of a reshape's input.
  static void flatten(const ViewNode& node, Region& region) {
    std::array<std::int64_t, maxAxes> strides;
    std::int64_t position = 0;
    for (std::int64_t axis = node.rank(), stride = 1; axis-- > 0; stride *= node.shape[axis]) {
      strides[axis] = stride;
      position += region.origin[axis] * stride;
    }
    const std::int64_t last = node.inputs[0]->rank() - 1;
    region.origin.fill(0);
    if (last >= 0) region.origin[last] = position;
    for (Loop& loop : region.loops()) {
      if (loop.axis == noAxis) continue;
      loop.step *= strides[loop.axis];
      loop.axis = last;
    }
  }

  /// Brings the coordinates on `axis` into range by carrying whole rows into the axis before it, and so on leftwards.
  void carry(const ViewNode& node, std::int64_t leaf, Region region, std::int64_t axis) {
    if (axis <= 0) {
      enter(node, leaf, region);
      return;
    }
    const std::int64_t row = node.shape[axis];
    for (Loop& loop : region.loops()) {
      if (loop.axis == axis && loop.step % row == 0) loop = {loop.count, axis - 1, loop.step / row, loop.targetStride};
    }
    Loop* const loop = region.widestOn(axis);
    const std::int64_t perRow = loop != nullptr && row % loop->step == 0 ? row / std::abs(loop->step) : 0;
    if (perRow > 0 && loop->count >= 2 * perRow && region.loopCount < maxLoops) {
      // A loop through many rows becomes a loop over rows around one within a row, and what is left over.
      const Loop whole = *loop;
      const std::int64_t rows = whole.count / perRow;
      if (whole.count > rows * perRow) {
        loop->count = whole.count - rows * perRow;
        Region rest = region;
        rest.origin[axis] += rows * perRow * whole.step;
        rest.targetOffset += rows * perRow * whole.targetStride;
        carry(node, leaf, rest, axis);
      }
      Loop* const end = region.storage.data() + region.loopCount++;
      std::copy_backward(loop, end, end + 1);
      loop[0] = {rows, axis, whole.step * perRow, whole.targetStride * perRow};
      loop[1].count = perRow;
      carry(node, leaf, region, axis);
      return;
    }
    cut(region, axis, Every{row}, [&](Interval interval) {
      Region part = region;
      part.origin[axis] -= interval.begin;
      part.origin[axis - 1] += interval.index;
      carry(node, leaf, part, axis - 1);
    });
  }

  void enterParts(const ViewNode& node, std::int64_t leaf, Region& region) {
    const auto intervalAt = [&](std::int64_t at) {
      const auto next = std::ranges::upper_bound(node.starts, at);
      return Interval{next - node.starts.begin() - 1, next[-1], next[0]};
    };
    cut(region, node.axis, intervalAt, [&](Interval interval) {
      Region part = region;
      part.origin[node.axis] -= interval.begin;
      if (node.kind == Kind::Take) {
        part.origin[node.axis] += node.steps[interval.index];
        enter(*node.inputs[0], leaf, part);
        return;
      }
      std::int64_t first = leaf;
      for (std::int64_t before = 0; before < interval.index; ++before) first += leavesOf(*node.inputs[before]);
      enter(*node.inputs[interval.index], first, part);
    });
  }

  void enterBlocks(const Layout& layout, std::int64_t leaf, Region& region, std::int64_t axis, std::int64_t tile) {
    for (; axis < layout.rank() && layout.tileStrides[axis] == 0; ++axis) blockStart_[axis] = 0;
    if (axis < layout.rank()) {
      cut(region, axis, Every{layout.block[axis]}, [&](Interval interval) {
        blockStart_[axis] = interval.begin;
        enterBlocks(layout, leaf, region, axis + 1, tile + interval.index * layout.tileStrides[axis]);
      });
      return;
    }
    Patch patch{.leaf = leaf, .tile = tile};
    std::array<std::int64_t, maxAxes> strides;
    for (std::int64_t stride = 1; axis-- > 0;) {
      strides[axis] = stride;
      patch.sourceOffset += (region.origin[axis] - blockStart_[axis]) * stride;
      stride *= std::min(layout.block[axis], layout.shape[axis] - blockStart_[axis]);
    }
    emit(region, patch, std::span(strides).first(layout.rank()));
  }

  /// A fill has no strides.
  void emit(Region& region, Patch patch, std::span<const std::int64_t> strides) {
    std::array<StridedCopy::Loop, maxLoops> loops;
    std::size_t count = 0;
    for (const Loop& loop : region.loops()) {
      const bool stays = loop.axis == noAxis || strides.empty();
      if (loop.count > 1) loops[count++] = {loop.count, stays ? 0 : loop.step * strides[loop.axis], loop.targetStride};
    }
    patch.targetOffset = region.targetOffset;
    patch.loops = std::span(loops).first(count);
    visit_(patch);
  }

  const std::function<void(const Patch&)>& visit_;
  std::array<std::int64_t, maxAxes> blockStart_{};
};

}  // namespace

void forEachPatch(const View& view, const Box& box, const std::function<void(const Patch&)>& visit) {
  ensure(view->rank() <= maxAxes, "lowering adds few axes to a tensor");
  Region region{};
  std::int64_t stride = product(box.size);
  if (stride == 0) return;
  for (std::int64_t axis = 0; axis < view->rank(); ++axis) {
    stride /= box.size[axis];
    region.origin[axis] = box.start[axis];
    if (box.size[axis] > 1) region.storage[region.loopCount++] = {box.size[axis], axis, 1, stride};
  }
  PatchFinder(visit).enter(*view, 0, region);
}

}  // namespace tilestep::emu
