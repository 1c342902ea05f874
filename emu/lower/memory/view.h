#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "emu/device/layout.h"
#include "emu/device/transfer.h"

namespace tilestep::emu {

struct ViewNode;

/// A tensor as lowering sees it: movements, not yet carried out, of what is in tile memory. A consumer fetches its
/// boxes through the view, so that a chain of movements costs one exchange at most.
using View = std::shared_ptr<const ViewNode>;

struct ViewNode {
  enum class Kind : std::uint8_t {
    Blocks,    ///< A buffer with a layout.
    Unlaid,    ///< A buffer whose layout is left to its first consumer.
    Constant,  ///< Gets a buffer in each place that uses it.
    Fill,      ///< One element, repeated. It needs no buffer.
    Reshape,
    Transpose,
    Broadcast,
    Slice,
    Concat,
    Take,  ///< Runs of one axis, in any order.
  };

  Kind kind = Kind::Fill;
  Shape shape;
  std::int64_t elementBytes = 0;
  std::vector<View> inputs;
  std::int64_t nodes = 1;  ///< In the whole tree.

  BufferId buffer;  ///< Blocks and Unlaid.
  Layout layout;    ///< Blocks.
  Tensor value;     ///< Constant and Fill.
  std::string name;
  Ints permutation;
  Ints starts;  ///< Of a Slice; of each part of a Concat or Take along its axis, and then of the end.
  Ints steps;   ///< Of a Slice; for a Take, where in its input each run starts.
  std::int64_t axis = 0;

  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t elements() const { return product(shape); }
};

View blocksView(BufferId buffer, Layout layout, std::int64_t elementBytes);
View unlaidView(BufferId buffer, Shape shape, std::int64_t elementBytes);
/// A Fill if `value` has one element.
View constantView(const Tensor& value, Shape shape, std::string name = {});
/// A Constant even then.
View storedConstantView(const Tensor& value, Shape shape, std::string name);

// These simplify as they build. In particular a reshape or transpose of Blocks is Blocks, if no byte has to move.
View reshape(const View& view, const Shape& shape);
View transpose(const View& view, const Ints& permutation);
View broadcast(const View& view, const Shape& shape);
View slice(const View& view, const Ints& starts, const Shape& sizes, const Ints& steps);
View sliceAxis(const View& view, std::int64_t axis, std::int64_t start, std::int64_t size, std::int64_t step = 1);
View concat(std::vector<View> parts, std::int64_t axis);
/// Element i along the axis is element indices[i] of `view`.
View take(const View& view, std::int64_t axis, const Ints& indices);
View pad(View view, const Tensor& value, const Ints& low, const Ints& high, const Ints& interior);

/// The same movements of other leaves.
View mapLeaves(const View& view, const std::function<View(const View&)>& replace);
std::vector<BufferId> buffersOf(const View& view);

/// What is left under the view's outermost reshapes and transposes, which lose and repeat nothing.
View underRearrangements(const View& view);
/// Applies the inverse of those rearrangements to `other`, which has the view's shape.
View undoRearrangements(const View& view, const View& other);

/// By axis: whether the view is known to be the same all along it.
std::vector<bool> repeatingAxes(const View& view);

}  // namespace tilestep::emu
