#pragma once

#include <functional>
#include <span>

#include "emu/lower/memory/view.h"

namespace tilestep::emu {

/// Elements of a box that lie, at regular strides, in one block of one leaf of a view. Offsets are in elements.
struct Patch {
  std::int64_t leaf = 0;  ///< Counted from the left, as mapLeaves meets them.
  std::int64_t tile = Message::self;
  std::int64_t sourceOffset = 0;
  std::int64_t targetOffset = 0;  ///< In the box, stored densely.
  std::span<const StridedCopy::Loop> loops;
};

/// Cuts a box of a view into patches that cover it once. The view's leaves are Blocks and Fills.
void forEachPatch(const View& view, const Box& box, const std::function<void(const Patch&)>& visit);

}  // namespace tilestep::emu
