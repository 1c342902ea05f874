#include "emu/lower/memory/view.h"

#include <algorithm>

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

View make(ViewNode node) {
  for (const View& input : node.inputs) {
    node.nodes += input->nodes;
    node.elementBytes = input->elementBytes;
  }
  return std::make_shared<const ViewNode>(std::move(node));
}

View refill(const View& fill, const Shape& shape) { return constantView(fill->value, shape, fill->name); }

/// Puts `gap` fills after each element along `axis`, but for the last.
View interleave(const View& view, const Tensor& value, std::int64_t axis, std::int64_t gap) {
  Shape pairs = view->shape;
  pairs.insert(pairs.begin() + axis + 1, 1);
  const View elements = reshape(view, pairs);
  pairs[axis + 1] = gap;
  Shape spread = view->shape;
  spread[axis] *= gap + 1;
  return sliceAxis(reshape(concat({elements, constantView(value, pairs)}, axis + 1), spread), axis, 0,
                   spread[axis] - gap);
}

}  // namespace

View blocksView(BufferId buffer, Layout layout, std::int64_t elementBytes) {
  Shape shape = layout.shape;
  return make({.kind = Kind::Blocks,
               .shape = std::move(shape),
               .elementBytes = elementBytes,
               .buffer = buffer,
               .layout = std::move(layout)});
}

View unlaidView(BufferId buffer, Shape shape, std::int64_t elementBytes) {
  return make({.kind = Kind::Unlaid, .shape = std::move(shape), .elementBytes = elementBytes, .buffer = buffer});
}

View constantView(const Tensor& value, Shape shape, std::string name) {
  if (value.elements() > 1) return storedConstantView(value, std::move(shape), std::move(name));
  const Tensor element = value.elements() == 1 ? value.reshaped({}) : Tensor::zeros({value.dtype(), {}});
  return make({.kind = Kind::Fill,
               .shape = std::move(shape),
               .elementBytes = bytesOf(value.dtype()),
               .value = element,
               .name = std::move(name)});
}

View storedConstantView(const Tensor& value, Shape shape, std::string name) {
  return make({.kind = Kind::Constant,
               .shape = std::move(shape),
               .elementBytes = bytesOf(value.dtype()),
               .value = value,
               .name = std::move(name)});
}

View reshape(const View& view, const Shape& shape) {
  if (shape == view->shape) return view;
  if (view->kind == Kind::Fill) return refill(view, shape);
  if (view->kind == Kind::Reshape) return reshape(view->inputs[0], shape);
  if (view->kind == Kind::Blocks) {
    if (std::optional<Layout> layout = view->layout.reshaped(shape)) {
      return blocksView(view->buffer, *layout, view->elementBytes);
    }
  }
  return make({.kind = Kind::Reshape, .shape = shape, .inputs = {view}});
}

View transpose(const View& view, const Ints& permutation) {
  const Shape shape = permuted(view->shape, permutation);
  Ints moved = permutation;
  std::erase_if(moved, [&](std::int64_t axis) { return view->shape[axis] == 1; });
  if (std::ranges::is_sorted(moved) || view->kind == Kind::Fill) return reshape(view, shape);
  if (view->kind == Kind::Transpose) return transpose(view->inputs[0], permuted(view->permutation, permutation));
  if (view->kind == Kind::Blocks) {
    if (std::optional<Layout> layout = view->layout.transposed(permutation)) {
      return blocksView(view->buffer, *layout, view->elementBytes);
    }
  }
  return make({.kind = Kind::Transpose, .shape = shape, .inputs = {view}, .permutation = permutation});
}

View broadcast(const View& view, const Shape& shape) {
  if (shape == view->shape) return view;
  if (view->kind == Kind::Fill) return refill(view, shape);
  return make(
      {.kind = Kind::Broadcast, .shape = shape, .inputs = {view->kind == Kind::Broadcast ? view->inputs[0] : view}});
}

View slice(const View& view, const Ints& starts, const Shape& sizes, const Ints& steps) {
  bool isWhole = sizes == view->shape;
  for (std::int64_t axis = 0; axis < view->rank(); ++axis) isWhole = isWhole && (steps[axis] == 1 || sizes[axis] == 1);
  if (isWhole) return view;
  if (view->kind == Kind::Fill) return refill(view, sizes);
  if (view->kind != Kind::Broadcast) {
    return make({.kind = Kind::Slice, .shape = sizes, .inputs = {view}, .starts = starts, .steps = steps});
  }

  const View& inner = view->inputs[0];
  Ints innerStarts = starts, innerSizes = sizes;
  for (std::int64_t axis = 0; axis < view->rank(); ++axis) {
    if (inner->shape[axis] > 1) continue;
    innerStarts[axis] = 0;
    innerSizes[axis] = 1;
  }
  return broadcast(slice(inner, innerStarts, innerSizes, steps), sizes);
}

View sliceAxis(const View& view, std::int64_t axis, std::int64_t start, std::int64_t size, std::int64_t step) {
  Ints starts(view->shape.size(), 0), sizes = view->shape, steps(view->shape.size(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return slice(view, starts, sizes, steps);
}

View concat(std::vector<View> parts, std::int64_t axis) {
  std::erase_if(parts, [&](const View& part) { return part->shape[axis] == 0; });
  if (parts.size() == 1) return parts[0];
  Ints starts{0};
  for (const View& part : parts) starts.push_back(starts.back() + part->shape[axis]);
  Shape shape = parts.at(0)->shape;
  shape[axis] = starts.back();
  return make({.kind = Kind::Concat, .shape = shape, .inputs = std::move(parts), .starts = starts, .axis = axis});
}

View take(const View& view, std::int64_t axis, const Ints& indices) {
  ViewNode node{.kind = Kind::Take, .shape = view->shape, .inputs = {view}, .axis = axis};
  node.shape[axis] = std::ssize(indices);
  for (const std::int64_t i : range(std::ssize(indices))) {
    if (i > 0 && indices[i] == indices[i - 1] + 1) continue;
    node.starts.push_back(i);
    node.steps.push_back(indices[i]);
  }
  node.starts.push_back(std::ssize(indices));
  if (view->kind == Kind::Fill) return refill(view, node.shape);
  return node.steps.size() == 1 ? sliceAxis(view, axis, indices[0], std::ssize(indices)) : make(std::move(node));
}

View pad(View view, const Tensor& value, const Ints& low, const Ints& high, const Ints& interior) {
  for (std::int64_t axis = view->rank(); axis-- > 0;) {
    if (interior[axis] > 0 && view->shape[axis] > 1) view = interleave(view, value, axis, interior[axis]);
    Shape before = view->shape, after = view->shape;
    before[axis] = low[axis];
    after[axis] = high[axis];
    view = concat({constantView(value, before), view, constantView(value, after)}, axis);
  }
  return view;
}

View mapLeaves(const View& view, const std::function<View(const View&)>& replace) {
  if (view->inputs.empty()) return replace(view);
  std::vector<View> inputs;
  for (const View& input : view->inputs) inputs.push_back(mapLeaves(input, replace));
  if (inputs == view->inputs) return view;
  switch (view->kind) {
    case Kind::Reshape:
      return reshape(inputs[0], view->shape);
    case Kind::Transpose:
      return transpose(inputs[0], view->permutation);
    case Kind::Broadcast:
      return broadcast(inputs[0], view->shape);
    case Kind::Slice:
      return slice(inputs[0], view->starts, view->shape, view->steps);
    case Kind::Take:
      return make({.kind = Kind::Take,
                   .shape = view->shape,
                   .inputs = inputs,
                   .starts = view->starts,
                   .steps = view->steps,
                   .axis = view->axis});
    default:
      return concat(inputs, view->axis);
  }
}

std::vector<BufferId> buffersOf(const View& view) {
  std::vector<BufferId> buffers;
  mapLeaves(view, [&](const View& leaf) {
    if (leaf->buffer) buffers.push_back(leaf->buffer);
    return leaf;
  });
  return buffers;
}

View underRearrangements(const View& view) {
  return view->kind == Kind::Reshape || view->kind == Kind::Transpose ? underRearrangements(view->inputs[0]) : view;
}

View undoRearrangements(const View& view, const View& other) {
  if (view->kind == Kind::Reshape) return undoRearrangements(view->inputs[0], reshape(other, view->inputs[0]->shape));
  if (view->kind == Kind::Transpose) {
    return undoRearrangements(view->inputs[0], transpose(other, inverseOf(view->permutation)));
  }
  return other;
}

std::vector<bool> repeatingAxes(const View& view) {
  std::vector<bool> repeats(view->shape.size(), view->kind == Kind::Fill);
  if (view->inputs.size() == 1) {
    const std::vector<bool> inner = repeatingAxes(view->inputs[0]);
    if (view->kind == Kind::Reshape) {
      for (const ReshapeGroup& group : reshapeGroups(view->inputs[0]->shape, view->shape)) {
        const bool all = std::ranges::all_of(group.from, [&](std::int64_t axis) { return inner[axis]; });
        for (const std::int64_t axis : group.to) repeats[axis] = all;
      }
    } else {
      for (const std::int64_t axis : range(view->rank())) {
        repeats[axis] = inner[view->kind == Kind::Transpose ? view->permutation[axis] : axis];
      }
    }
  }
  for (const std::int64_t axis : range(view->rank())) repeats[axis] = repeats[axis] || view->shape[axis] == 1;
  return repeats;
}

}  // namespace tilestep::emu
