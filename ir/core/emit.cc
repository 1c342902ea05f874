#include "ir/core/emit.h"

#include <algorithm>
#include <bit>

#include "ir/base/error.h"
#include "ir/core/library_function.h"

namespace tilestep {
namespace {

Value emit(OpKind kind, const Values& inputs, Attributes attributes = {}) {
  return inputs.at(0).builder().primitive(kind, inputs, std::move(attributes))[0];
}

Shape shapeOf(const Operand& operand) { return operand.value ? operand.value.shape() : Shape{}; }

/// The operand at `shape`. If it is a number, it takes the dtype of `beside`.
Value materialize(const Operand& operand, const Operand& beside, const Shape& shape) {
  if (operand.value) return broadcastTo(operand.value, shape);
  return beside.value.builder().fill({beside.value.dtype(), shape}, operand.number);
}

Attributes combining(OpKind combiner, Attributes others = {}) {
  others.set("combiner", std::string(nameOf(combiner)));
  return others;
}

Attributes among(ReplicaGroups groups) { return {{"group_size", groups.size}, {"group_stride", groups.stride}}; }

Attributes handling(StrayIndex stray) { return stray == StrayIndex::Refuse ? Attributes{{"strict", 1}} : Attributes{}; }

Ints normalizeAxes(Ints axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = normalizeAxis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

/// [B,N], with `axis` as N.
Value toRows(Value x, std::int64_t axis) {
  const Value moved = moveAxis(x, axis, -1);
  const Shape shape = moved.shape();
  return reshape(moved, {product({shape.begin(), shape.end() - 1}), shape.back()});
}

Value fromRows(Value rows, Shape shape, std::int64_t axis) {
  axis = normalizeAxis(axis, std::ssize(shape));
  std::rotate(shape.begin() + axis, shape.begin() + axis + 1, shape.end());
  return moveAxis(reshape(rows, shape), -1, axis);
}

/// A Dot or Conv. Where its sums have the operands' own type, ordinary ops after it round no more than it would.
Value contract(OpKind kind, Values operands, Attributes attributes, const Epilogue& epilogue) {
  const DType dtype = operands.at(0).dtype();
  if (isNarrow(dtype)) throw Error("mul is not defined for {}; cast the factors first", dtype);
  if (accumulatorOf(dtype) == dtype) {
    const Value sums = scaledBy(emit(kind, operands, std::move(attributes)), epilogue.scale);
    return epilogue.addend ? sums + broadcastTo(epilogue.addend, sums.shape()) : sums;
  }
  if (epilogue.scale != 1) attributes.set("scale", epilogue.scale);
  if (epilogue.isWide) attributes.set("wide", 1);
  if (epilogue.addend) {
    Shape aligned = epilogue.addend.shape();
    while (std::ssize(aligned) < operands[0].rank()) aligned.insert(aligned.begin(), 1);
    operands.push_back(reshape(epilogue.addend, aligned));
  }
  return emit(kind, operands, std::move(attributes));
}

Value meanOverGroup(OpKind collective, Value x, ReplicaGroups groups) {
  Attributes attributes = combining(OpKind::Add, among(groups));
  if (!isFloat(x.dtype())) {
    return convert(emit(collective, {widenAny(x)}, attributes) / static_cast<double>(groups.size), x.dtype());
  }
  attributes.set("mean", 1);
  return emit(collective, {x}, attributes);
}

/// How take and put see their data: [before, axis, after], with the same indices for all of `before`.
struct IndexedAxis {
  IndexedAxis(Value data, Value given, std::int64_t axis) {
    const Shape shape = data.shape();
    const auto at = shape.begin() + normalizeAxis(axis, data.rank());
    const std::int64_t before = product({shape.begin(), at});
    table = reshape(data, {before, *at, product({at + 1, shape.end()})});
    indices = broadcastTo(reshape(given, {1, given.elements()}), {before, given.elements()});
    taken = given.shape();
    taken.insert(taken.begin(), shape.begin(), at);
    taken.insert(taken.end(), at + 1, shape.end());
  }

  Value table;
  Value indices;
  Shape taken;
};

}  // namespace

Value unary(OpKind kind, Value x) { return emit(kind, {x}); }

Value binary(OpKind kind, Operand lhs, Operand rhs) {
  const Shape shape = broadcastShapes(shapeOf(lhs), shapeOf(rhs));
  return emit(kind, {materialize(lhs, rhs, shape), materialize(rhs, lhs, shape)});
}

Value select(Value condition, Operand ifTrue, Operand ifFalse) {
  const Shape shape = broadcastShapes(condition.shape(), broadcastShapes(shapeOf(ifTrue), shapeOf(ifFalse)));
  return emit(OpKind::Select, {broadcastTo(condition, shape), materialize(ifTrue, ifFalse, shape),
                               materialize(ifFalse, ifTrue, shape)});
}

Value convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : emit(OpKind::Convert, {x}, {{"dtype", std::string(nameOf(dtype))}});
}

Value widenAny(Value x) {
  return isInteger(x.dtype()) ? convert(x, isSigned(x.dtype()) ? DType::Int64 : DType::UInt64) : widen(x);
}

Value bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : emit(OpKind::Bitcast, {x}, {{"dtype", std::string(nameOf(dtype))}});
}

Value randomUniform(Value seed, const Shape& shape) {
  if (seed.type() != TensorType{DType::UInt32, {2}}) throw Error("a seed must be uint32[2], not {}", seed.type());
  Builder& builder = seed.builder();
  return asLibraryFunction(builder, "random_uniform", [&] {
    // The counter is each element's position, summed from one short constant per axis rather than stored whole.
    Value counter = builder.fill({DType::UInt32, shape}, 0);
    const Ints strides = stridesOf(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      Shape line(shape.size(), 1);
      line[axis] = shape[axis];
      Ints offsets = range(shape[axis]);
      for (std::int64_t& offset : offsets) offset *= strides[axis];
      counter = counter + builder.constant(Tensor::fromInts({DType::UInt32, line}, offsets));
    }
    const auto key = [&](std::int64_t word) { return broadcastTo(reshape(sliceAxis(seed, 0, word, 1), {}), shape); };
    const Value bits = emit(OpKind::RandomBits, {counter, key(0), key(1)});
    // A float32 holds 24 bits exactly.
    return convert(binary(OpKind::ShiftRight, bits, 8), DType::Float32) * 0x1p-24;
  });
}

Value deriveSeed(Value seed, Value salt) {
  Builder& builder = seed.builder();
  const Value counters = convert(salt, DType::UInt32) * 2 + builder.iota({DType::UInt32, {2}}, 0);
  const auto key = [&](std::int64_t half) { return broadcastTo(sliceAxis(seed, 0, half, 1), {2}); };
  return builder.primitive(OpKind::RandomBits, {counters, key(0), key(1)}).front();
}

Value reshape(Value x, Shape shape) {
  if (std::ranges::count(shape, -1) == 1) {
    const std::int64_t others = -product(shape);
    if (others <= 0 || x.elements() % others != 0) {
      throw Error("cannot reshape {} to {}", toString(x.shape()), toString(shape));
    }
    *std::ranges::find(shape, -1) = x.elements() / others;
  }
  return shape == x.shape() ? x : emit(OpKind::Reshape, {x}, {{"shape", std::move(shape)}});
}

Value transpose(Value x, const Ints& permutation) {
  Ints order = permutation;
  for (std::int64_t& axis : order) axis = normalizeAxis(axis, x.rank());
  return order == range(x.rank()) ? x : emit(OpKind::Transpose, {x}, {{"permutation", order}});
}

Value moveAxis(Value x, std::int64_t from, std::int64_t to) {
  from = normalizeAxis(from, x.rank());
  Ints order = range(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalizeAxis(to, x.rank()), from);
  return transpose(x, order);
}

Value broadcastTo(Value x, const Shape& shape) {
  Shape aligned = x.shape();
  if (aligned.size() > shape.size()) throw Error("cannot broadcast {} to {}", toString(aligned), toString(shape));
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  x = reshape(x, aligned);
  return aligned == shape ? x : emit(OpKind::Broadcast, {x}, {{"shape", shape}});
}

Value slice(Value x, const Ints& starts, const Ints& sizes, Ints steps) {
  const Ints ones(x.rank(), 1);
  if (steps.empty()) steps = ones;
  if (sizes == x.shape() && steps == ones && starts == Ints(x.rank(), 0)) return x;
  return emit(OpKind::Slice, {x}, {{"starts", starts}, {"sizes", sizes}, {"steps", std::move(steps)}});
}

Value sliceAxis(Value x, std::int64_t axis, std::int64_t start, std::int64_t size, std::int64_t step) {
  axis = normalizeAxis(axis, x.rank());
  Ints starts(x.rank(), 0), sizes = x.shape(), steps(x.rank(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return slice(x, starts, sizes, steps);
}

Value reverse(Value x, const Ints& axes) {
  Ints starts(x.rank(), 0), steps(x.rank(), 1);
  for (const std::int64_t axis : normalizeAxes(axes, x.rank())) {
    if (x.dim(axis) < 2) continue;
    starts[axis] = x.dim(axis) - 1;
    steps[axis] = -1;
  }
  return slice(x, starts, x.shape(), steps);
}

Value pad(Value x, const Ints& low, const Ints& high, const Tensor& value, Ints interior) {
  const Ints none(x.rank(), 0);
  if (low.size() != none.size() || high.size() != none.size()) {
    throw Error("cannot pad {} by {} and {}", x.type(), toString(low), toString(high));
  }
  if (interior.empty()) interior = none;
  Ints grownLow = none, grownHigh = none, starts = none;
  for (std::size_t axis = 0; axis < none.size(); ++axis) {
    if (std::min(low[axis], high[axis]) < -maxElements) {
      throw Error("cannot crop {} by {} and {}", x.type(), toString(low), toString(high));
    }
    grownLow[axis] = std::max<std::int64_t>(low[axis], 0);
    grownHigh[axis] = std::max<std::int64_t>(high[axis], 0);
    starts[axis] = grownLow[axis] - low[axis];
  }
  if (grownLow != none || grownHigh != none || interior != none) {
    x = emit(
        OpKind::Pad, {x},
        {{"low", grownLow}, {"high", grownHigh}, {"interior", std::move(interior)}, {"value", value.reshaped({})}});
  }
  Ints sizes = x.shape();
  for (std::size_t axis = 0; axis < none.size(); ++axis) sizes[axis] -= starts[axis] + grownHigh[axis] - high[axis];
  return slice(x, starts, sizes);
}

Value pad(Value x, const Ints& low, const Ints& high, double value, Ints interior) {
  return pad(x, low, high, Tensor::scalar(x.dtype(), value), std::move(interior));
}

Value concat(const Values& parts, std::int64_t axis) {
  if (parts.empty()) throw Error("there is nothing to concatenate");
  axis = normalizeAxis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : emit(OpKind::Concat, parts, {{"axis", axis}});
}

Value dot(Value lhs, Value rhs, const Epilogue& epilogue) { return contract(OpKind::Dot, {lhs, rhs}, {}, epilogue); }

Value matmul(Value lhs, Value rhs, const Epilogue& epilogue) {
  Shape left = lhs.shape(), right = rhs.shape();
  if (left.size() == 1) left.insert(left.begin(), 1);
  if (right.size() == 1) right.push_back(1);
  if (left.empty() || right.empty() || left.back() != right[right.size() - 2]) {
    throw Error("cannot multiply {} by {}: inner sizes differ", toString(lhs.shape()), toString(rhs.shape()));
  }
  const std::int64_t rows = left[left.size() - 2], inner = left.back(), columns = right.back();
  const Shape rightBatch(right.begin(), right.end() - 2);
  const Shape batch = broadcastShapes({left.begin(), left.end() - 2}, rightBatch);
  const auto batched = [&](Value x, const Shape& shape) {
    Shape full = batch;
    full.insert(full.end(), shape.end() - 2, shape.end());
    return reshape(broadcastTo(reshape(x, shape), full), {product(batch), shape[shape.size() - 2], shape.back()});
  };
  // One matrix on the right serves the whole batch, which then only adds rows.
  const Value result = product(rightBatch) == 1 ? dot(reshape(lhs, {1, product(batch) * rows, inner}),
                                                      reshape(rhs, {1, inner, columns}), epilogue)
                                                : dot(batched(lhs, left), batched(rhs, right), epilogue);
  Shape shape = batch;
  if (lhs.rank() > 1) shape.push_back(rows);
  if (rhs.rank() > 1) shape.push_back(columns);
  return reshape(result, shape);
}

Value conv(Value x, Value weights, const Ints& strides, const Ints& dilations, std::int64_t groups,
           const Epilogue& epilogue) {
  Epilogue perChannel = epilogue;
  if (epilogue.addend && x.rank() > 1) {
    Shape shape(x.rank(), 1);
    shape[1] = epilogue.addend.elements();
    perChannel.addend = reshape(epilogue.addend, shape);
  }
  return contract(OpKind::Conv, {x, weights}, {{"strides", strides}, {"dilations", dilations}, {"groups", groups}},
                  perChannel);
}

Value reduce(OpKind combiner, Value x, Ints axes, bool keepDims) {
  axes = normalizeAxes(std::move(axes), x.rank());
  const bool changes = std::ranges::any_of(axes, [&](std::int64_t axis) { return x.dim(axis) != 1; });
  if (changes) x = emit(OpKind::Reduce, {x}, combining(combiner, {{"axes", axes}}));
  if (keepDims) return x;
  Shape kept;
  for (const std::int64_t axis : range(x.rank())) {
    if (!std::ranges::binary_search(axes, axis)) kept.push_back(x.dim(axis));
  }
  return reshape(x, kept);
}

Value reduceMean(Value x, const Ints& axes, bool keepDims) {
  const std::int64_t count = product(permuted(x.shape(), normalizeAxes(axes, x.rank())));
  const double headroom = headroomFor(x.dtype(), count);
  const Value sum = reduceSum(scaledBy(widenAny(x), headroom), axes, keepDims);
  return convert(sum / (static_cast<double>(count) * headroom), x.dtype());
}

double headroomFor(DType dtype, std::int64_t count) {
  return dtype == DType::BFloat16 ? 1 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(count))) : 1;
}

Value sumTo(Value x, const Shape& shape) {
  if (broadcastShapes(shape, x.shape()) != x.shape()) throw Error("cannot sum {} to {}", x.type(), toString(shape));
  const std::int64_t added = x.rank() - std::ssize(shape);
  Ints axes;
  for (const std::int64_t axis : range(x.rank())) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return reshape(reduceSum(x, axes), shape);
}

Value windowReduce(OpKind combiner, Value x, const Ints& window, const Ints& strides, const Ints& dilations) {
  return emit(OpKind::WindowReduce, {x},
              combining(combiner, {{"window", window}, {"strides", strides}, {"dilations", dilations}}));
}

Value scan(OpKind combiner, Value x, std::int64_t axis) {
  return fromRows(emit(OpKind::Scan, {toRows(x, axis)}, combining(combiner)), x.shape(), axis);
}

Sorted sort(Value x, std::int64_t axis, bool descending) {
  const Values rows = x.builder().primitive(OpKind::Sort, {toRows(x, axis)}, {{"descending", descending ? 1 : 0}});
  return {fromRows(rows[0], x.shape(), axis), fromRows(rows[1], x.shape(), axis)};
}

Value gather(Value data, Value indices, StrayIndex stray) {
  return emit(OpKind::Gather, {data, indices}, handling(stray));
}

Value scatter(Value data, Value indices, Value updates, std::optional<OpKind> combiner, StrayIndex stray) {
  return emit(OpKind::Scatter, {data, indices, updates},
              combiner ? combining(*combiner, handling(stray)) : handling(stray));
}

Value take(Value data, Value indices, std::int64_t axis, StrayIndex stray) {
  const IndexedAxis indexed(data, indices, axis);
  return reshape(gather(indexed.table, indexed.indices, stray), indexed.taken);
}

Value put(Value data, Value indices, Value updates, std::int64_t axis, std::optional<OpKind> combiner,
          StrayIndex stray) {
  const IndexedAxis indexed(data, indices, axis);
  if (updates.shape() != indexed.taken) {
    throw Error("the updates are {}, but must have the shape {}", updates.type(), toString(indexed.taken));
  }
  const Value rows = reshape(updates, {indexed.table.dim(0), indices.elements(), indexed.table.dim(2)});
  return reshape(scatter(indexed.table, indexed.indices, rows, combiner, stray), data.shape());
}

Value copyTo(Value x, Place place) {
  const Value copy = emit(OpKind::Copy, {x});
  OpContext& context = x.builder().graph().ops.back().context;
  context.ipu = place.ipu;
  context.tileSet = place.tileSet;
  return copy;
}

Value allReduce(OpKind combiner, Value x, ReplicaGroups groups) {
  return emit(OpKind::AllReduce, {x}, combining(combiner, among(groups)));
}

Value reduceScatter(OpKind combiner, Value rows, ReplicaGroups groups) {
  return emit(OpKind::ReduceScatter, {rows}, combining(combiner, among(groups)));
}

Value allReduceMean(Value x, ReplicaGroups groups) { return meanOverGroup(OpKind::AllReduce, x, groups); }

Value reduceScatterMean(Value rows, ReplicaGroups groups) { return meanOverGroup(OpKind::ReduceScatter, rows, groups); }

Value allGather(Value row, ReplicaGroups groups) { return emit(OpKind::AllGather, {row}, among(groups)); }

Value allToAll(Value rows, ReplicaGroups groups) { return emit(OpKind::AllToAll, {rows}, among(groups)); }

}  // namespace tilestep
