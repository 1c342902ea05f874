#include <algorithm>
#include <numeric>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

Value reshapeTo(const CompositeCall& call) {
  const Value x = call.input(0);
  Shape shape = call.constant(1).toInts();
  if (!call.attributes.flag("allowzero")) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 0) shape[axis] = x.dim(axis);
    }
  }
  return reshape(x, shape);
}

Value flatten(const CompositeCall& call) {
  const Value x = call.input(0);
  std::int64_t axis = call.attributes.integer("axis", 1);
  if (axis != x.rank()) axis = normalizeAxis(axis, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))});
}

Value squeezeAxes(const CompositeCall& call) {
  const Value x = call.input(0);
  const Ints axes = normalizeAxes(listOf(call, "axes", 1).value_or(Ints{}), x.rank());
  Shape shape;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool removed = axes.empty() ? x.dim(axis) == 1 : std::ranges::count(axes, axis) > 0;
    if (removed && x.dim(axis) != 1) throw Error("axis {} of {} does not have size 1", axis, x.type());
    if (!removed) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Value unsqueezeAxes(const CompositeCall& call) {
  const Value x = call.input(0);
  const auto given = listOf(call, "axes", 1);
  if (!given) throw Error("it needs axes");
  Ints axes = normalizeAxes(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value permute(const CompositeCall& call) {
  Ints reversed = range(call.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(call.input(0), call.attributes.ints("perm", reversed));
}

Value expandTo(const CompositeCall& call) {
  const Value x = call.input(0);
  return broadcastTo(x, broadcastShapes(x.shape(), call.constant(1).toInts()));
}

Value tile(const CompositeCall& call) {
  Value x = call.input(0);
  const Ints repeats = call.constant(1).toInts();
  if (std::ssize(repeats) != x.rank()) {
    throw Error("repeats {} must have one for each axis of {}", toString(repeats), x.type());
  }
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    const Value copies = repeatEach(unsqueeze(x, axis), axis, repeats[axis]);
    shape[axis] *= repeats[axis];
    x = reshape(copies, shape);
  }
  return x;
}

Ints splitSizes(const CompositeCall& call, std::int64_t size) {
  if (const auto given = listOf(call, "split", 1); given && !given->empty()) return *given;
  const std::int64_t count = call.outputCount();
  if (call.attributes.integer("num_outputs", count) != count) {
    throw Error("num_outputs is {}, but it has {} outputs", call.attributes.integer("num_outputs"), count);
  }
  const std::int64_t each = call.version() >= 18 ? ceilDiv(size, count) : divideEvenly(size, count, "elements");
  Ints sizes;
  for (std::int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<std::int64_t>(size - i * each, 0, each));
  return sizes;
}

Values split(const CompositeCall& call) {
  const Value x = call.input(0);
  const std::int64_t axis = call.attributes.integer("axis", 0);
  const Ints sizes = splitSizes(call, x.dim(axis));
  Values parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.dim(axis) - start) break;
    parts.push_back(sliceAxis(x, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.dim(axis) || std::ssize(sizes) != call.outputCount()) {
    throw Error("the sizes {} do not split axis {} of {} into {} outputs", toString(sizes), axis, x.type(),
                call.outputCount());
  }
  return parts;
}

Value sliceRanges(const CompositeCall& call) {
  const Value x = call.input(0);
  const auto starts = listOf(call, "starts", 1);
  const auto ends = listOf(call, "ends", 2);
  if (!starts || !ends) throw Error("it needs starts and ends");
  const std::size_t count = starts->size();
  const Ints axes = normalizeAxes(listOf(call, "axes", 3).value_or(range(count)), x.rank());
  const Ints steps = listOf(call, "steps", 4).value_or(Ints(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    throw Error("starts, ends, axes and steps must be equally long, but are {}, {}, {} and {}", toString(*starts),
                toString(*ends), toString(axes), toString(steps));
  }
  Ints firsts(x.rank(), 0);
  Ints sizes = x.shape();
  Ints strides(x.rank(), 1);
  for (std::size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) throw Error("a step must not be 0");
    const std::int64_t size = sizes[axes[i]];
    if (size == 0) continue;
    const std::int64_t step = std::clamp(steps[i], -size, size);
    const auto bound = [&](std::int64_t index, std::int64_t least) {
      return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
    };
    const std::int64_t first = bound((*starts)[i], 0);
    const std::int64_t span = step > 0 ? bound((*ends)[i], 0) - first : first - bound((*ends)[i], -1);
    sizes[axes[i]] = span > 0 ? ceilDiv(span, std::abs(step)) : 0;
    firsts[axes[i]] = span > 0 ? first : 0;
    strides[axes[i]] = span > 0 ? step : 1;
  }
  return slice(x, firsts, sizes, strides);
}

/// The element of an axis of `size` that padding shows at `index`.
std::int64_t paddedSource(const std::string& mode, std::int64_t index, std::int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<std::int64_t>(index, 0, size - 1);
  const std::int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const std::int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase;
}

Value padFromContent(Value x, const Ints& low, const Ints& high, const std::string& mode) {
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (low[axis] == 0 && high[axis] == 0) continue;
    const std::int64_t cropped = std::max<std::int64_t>(-low[axis], 0);
    const std::int64_t size = x.dim(axis) - cropped + std::min<std::int64_t>(high[axis], 0);
    if (size <= 0) throw Error("axis {} of {} leaves nothing to pad with", axis, x.type());
    Ints sources;
    checkTableSize({x.dim(axis) + low[axis] + high[axis]});
    for (std::int64_t index = -low[axis]; index < x.dim(axis) + high[axis]; ++index) {
      sources.push_back(cropped + paddedSource(mode, index - cropped, size));
    }
    x = takeKnown(x, sources, axis);
  }
  return x;
}

Value padWithConstant(const CompositeCall& call, const Ints& low, const Ints& high) {
  const Value x = call.input(0);
  if (!call.has(2)) return pad(x, low, high, call.attributes.real("value", 0));
  if (call.input(2).type().elements() != 1 || call.input(2).dtype() != x.dtype()) {
    throw Error("constant_value must be one {}, but is {}", x.dtype(), call.input(2).type());
  }
  if (const auto value = call.tryConstant(2)) return pad(x, low, high, value->reshaped({}));
  const Value inside = pad(call.builder.fill({DType::Bool, x.shape()}, 1), low, high);
  return select(inside, pad(x, low, high), reshape(call.input(2), {}));
}

Value padAxes(const CompositeCall& call) {
  const Value x = call.input(0);
  const Ints pads = listOf(call, "pads", 1).value_or(Ints{});
  const Ints axes = normalizeAxes(listOf(call, "axes", 3).value_or(range(x.rank())), x.rank());
  const auto huge = [](std::int64_t amount) { return amount > maxElements || amount < -maxElements; };
  if (pads.size() != 2 * axes.size() || std::ranges::any_of(pads, huge)) {
    throw Error("pads {} must give two amounts for each of {} axes", toString(pads), axes.size());
  }
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[i + axes.size()];
  }
  const std::string mode = choice(call, "mode", {"constant", "reflect", "edge", "wrap"});
  return mode == "constant" ? padWithConstant(call, low, high) : padFromContent(x, low, high, mode);
}

Value centerCropPad(const CompositeCall& call) {
  const Value x = call.input(0);
  const Shape sizes = call.constant(1).toInts();
  const Ints axes = normalizeAxes(call.attributes.ints("axes", range(x.rank())), x.rank());
  checkShape(sizes);
  if (sizes.size() != axes.size()) throw Error("shape {} must give {} sizes", toString(sizes), axes.size());
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t growth = sizes[i] - x.dim(axes[i]);
    low[axes[i]] = growth / 2;
    high[axes[i]] = growth - growth / 2;
  }
  return pad(x, low, high);
}

Value depthToSpace(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 4);
  const std::int64_t block = positive(call, "blocksize");
  const std::int64_t depth = divideEvenly(x.dim(1), block * block, "channels");
  const Value blocks =
      choice(call, "mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {x.dim(0), block, block, depth, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), depth, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.dim(0), depth, x.dim(2) * block, x.dim(3) * block});
}

Value spaceToDepth(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 4);
  const std::int64_t block = positive(call, "blocksize");
  const std::int64_t rows = divideEvenly(x.dim(2), block, "rows");
  const std::int64_t columns = divideEvenly(x.dim(3), block, "columns");
  const Ints order = choice(call, "mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  const Value blocks = transpose(reshape(x, {x.dim(0), x.dim(1), rows, block, columns, block}), order);
  return reshape(blocks, {x.dim(0), x.dim(1) * block * block, rows, columns});
}

Value triangle(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 2);
  const Shape matrix{x.dim(-2), x.dim(-1)};
  const Value diagonal = positions(call.builder, matrix, 1) - positions(call.builder, matrix, 0);
  Operand k = 0;
  if (call.has(1)) k = convert(clamp(reshape(call.input(1), {}), -matrix[0], matrix[1]), DType::Int32);
  return select(call.attributes.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

}  // namespace

void addMovement(OpTable& table) {
  define(table, {"Identity", 1, "input"}, [](const CompositeCall& call) { return call.input(0); });
  define(table, {"Reshape", 5, "data shape", "allowzero"}, reshapeTo);
  define(table, {"Flatten", 1, "input", "axis"}, flatten);
  define(table, {"Squeeze", 1, "data", "axes"}, squeezeAxes);
  define(table, {"Squeeze", 13, "data axes"}, squeezeAxes);
  define(table, {"Unsqueeze", 1, "data", "axes"}, unsqueezeAxes);
  define(table, {"Unsqueeze", 13, "data axes"}, unsqueezeAxes);
  define(table, {"Transpose", 1, "data", "perm"}, permute);
  define(table, {"Expand", 8, "input shape"}, expandTo);
  define(table, {"Tile", 6, "input repeats"}, tile);
  define(table, {"Concat", 4, "...", "axis"},
         [](const CompositeCall& call) { return concat(call.inputs(), call.attributes.integer("axis")); });
  define(table, {"Split", 2, "input", "axis split"}, split);
  define(table, {"Split", 13, "input split", "axis"}, split);
  define(table, {"Split", 18, "input split", "axis num_outputs"}, split);
  define(table, {"Slice", 1, "data", "starts ends axes"}, sliceRanges);
  define(table, {"Slice", 10, "data starts ends axes steps"}, sliceRanges);
  define(table, {"Pad", 2, "data", "mode pads value"}, padAxes);
  define(table, {"Pad", 11, "data pads constant_value axes", "mode"}, padAxes);
  define(table, {"CenterCropPad", 18, "input_data shape", "axes"}, centerCropPad);
  define(table, {"DepthToSpace", 1, "input", "blocksize mode"}, depthToSpace);
  define(table, {"SpaceToDepth", 1, "input", "blocksize mode"}, spaceToDepth);
  define(table, {"Trilu", 14, "input k", "upper"}, triangle);
}

}  // namespace tilestep::ops::onnx
