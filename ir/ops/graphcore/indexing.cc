// Gathers, scatters and the operators that order elements.

#include <algorithm>
#include <limits>

#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// Whether axis 0 of `data` and `indices` counts independent problems.
bool isGrouped(const CompositeCall& call, Value data, Value indices, std::int64_t axis) {
  const std::int64_t groups = call.attributes.integer("group_size", 1);
  if (groups == 1) return false;
  if (axis == 0 || indices.rank() == 0 || data.dim(0) != groups || indices.dim(0) != groups) {
    throw Error("with a group size of {}, that must be the size of axis 0 of {} and {}, and another axis is indexed",
                groups, data.type(), indices.type());
  }
  return true;
}

Value groupedGather(const CompositeCall& call) {
  const Value data = call.input(0);
  const Value indices = call.input(1);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), data.rank());
  if (!isGrouped(call, data, indices, axis)) return take(data, indices, axis);

  // With the groups' rows end to end along the axis, one take serves them all.
  const std::int64_t groups = data.dim(0);
  const Value rows = moveAxis(data, 0, axis - 1);
  Shape merged = rows.shape();
  merged[axis] *= groups;
  merged.erase(merged.begin() + axis - 1);
  const Value local = asIndices(indices, "the indices");
  const auto size = static_cast<double>(data.dim(axis));
  const Value global = local + call.builder.iota(local.type(), 0) * size;
  const Value notNegative = local >= 0.0;
  const Value inRange = notNegative & (local < size);
  return moveAxis(take(reshape(rows, merged), select(inRange, global, -1.0), axis - 1), axis - 1, 0);
}

/// Gives `indices` the rank of `source` as torch_scatter does: a vector lies along `axis`, and others gain last axes.
Value alignedIndices(Value indices, Value source, std::int64_t axis, bool grouped) {
  if (indices.rank() > source.rank()) {
    throw Error("the indices {} have a higher rank than the data {}", indices.type(), source.type());
  }
  Shape shape = indices.shape();
  const std::int64_t leading = grouped ? 1 : 0;
  if (indices.rank() == leading + 1) shape.insert(shape.begin() + leading, axis - leading, 1);
  shape.resize(source.rank(), 1);
  return reshape(indices, shape);
}

/// Element i of `updates` along `axis` goes to element indices[i] of `data`. Axes of size 1 in `indices` broadcast.
Value scatterAlong(Value data, Value indices, Value updates, std::int64_t axis, std::optional<OpKind> combiner) {
  const std::int64_t count = updates.dim(axis);
  if (indices.elements() == count && indices.dim(axis) == count) {
    return put(data, reshape(indices, {count}), updates, axis, combiner);
  }
  const Value rows = moveAxis(data, axis, -1);
  const std::int64_t batch = product(part(rows.shape(), 0, rows.rank() - 1));
  const Value places = reshape(moveAxis(broadcastTo(indices, updates.shape()), axis, -1), {batch, count});
  const Value values = reshape(moveAxis(updates, axis, -1), {batch, count, 1});
  const Value scattered = scatter(reshape(rows, {batch, data.dim(axis), 1}), places, values, combiner);
  return moveAxis(reshape(scattered, rows.shape()), -1, axis);
}

std::optional<OpKind> scatterCombiner(const CompositeCall& call) {
  const std::string reduction = choice(call, "reduction", {"sum", "mul", "max", "min", "none"});
  if (reduction == "none") return {};
  return reduction == "sum" ? OpKind::Add : parseOpKind(reduction);
}

/// Without initial values, a slot that nothing reaches holds 1 for a product and 0 otherwise.
Value scatterReduce(const CompositeCall& call) {
  Value source = call.input(0);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", -1), source.rank());
  const Value indices = alignedIndices(call.input(1), source, axis, isGrouped(call, source, call.input(1), axis));
  const std::optional<OpKind> combiner = scatterCombiner(call);

  // As in torch.scatter, the part of the source that has no indices is not used.
  const bool broadcasts = call.attributes.flag("enable_index_broadcast", true);
  Shape shape = source.shape();
  for (std::int64_t i = 0; i < source.rank(); ++i) {
    if (indices.dim(i) != 1 || !broadcasts) shape[i] = std::min(shape[i], indices.dim(i));
  }
  source = slice(source, Ints(source.rank()), shape);
  shape[axis] = positive(call, "axis_size");

  if (call.has(2)) {
    const Value initial = inputOfRank(call, 2, source.rank());
    Ints missing = initial.shape();
    for (std::int64_t i = 0; i < source.rank(); ++i) missing[i] = i == axis ? 0 : missing[i] - shape[i];
    const Ints none(source.rank());
    if (missing == none) return scatterAlong(initial, indices, source, axis, combiner);
    const Value strays = pad(broadcastTo(asIndices(indices, "the indices"), source.shape()), none, missing, -1);
    return scatterAlong(initial, strays, pad(source, none, missing), axis, combiner);
  }
  const auto into = [&](double initial, Value updates, std::optional<OpKind> kind) {
    return scatterAlong(call.builder.fill({updates.dtype(), shape}, initial), indices, updates, axis, kind);
  };
  if (combiner != OpKind::Max && combiner != OpKind::Min) {
    return into(combiner == OpKind::Mul ? 1 : 0, source, combiner);
  }
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value extremes = into(combiner == OpKind::Max ? -infinity : infinity, source, combiner);
  return select(into(0, call.builder.fill({DType::Bool, source.shape()}, 1), {}), extremes, 0.0);
}

Values sortAlongAxis(const CompositeCall& call) {
  const Sorted sorted = sort(call.input(0), call.attributes.integer("axis", -1), call.attributes.flag("descending"));
  return {sorted.values, sorted.positions};
}

/// The lower of the middle values, and its position among the reduced elements in row-major order.
Values reduceMedian(const CompositeCall& call) {
  const Value x = call.input(0);
  const Ints axes = normalizeAxes(call.attributes.ints("axes", range(x.rank())), x.rank());

  Ints kept;
  Ints reduced;
  Shape shape;
  for (const std::int64_t axis : range(x.rank())) {
    const bool reduces = std::ranges::count(axes, axis) > 0;
    (reduces ? reduced : kept).push_back(axis);
    if (!reduces || call.attributes.flag("keepdims", true)) shape.push_back(reduces ? 1 : x.dim(axis));
  }
  const std::int64_t count = product(permuted(x.shape(), reduced));
  if (count == 0) throw Error("the axes {} of {} have no elements to take the median of", toString(axes), x.type());
  const Sorted sorted = sort(reshape(transpose(x, joined(kept, reduced)), {product(shape), count}), 1);
  const auto middle = [&](Value rows) { return reshape(sliceAxis(rows, 1, (count - 1) / 2, 1), shape); };
  return {middle(sorted.values), middle(sorted.positions)};
}

/// The first bin between two boundaries that holds each element; else 0 below the first boundary, and else the number
/// of boundaries. So NaN and boundaries that do not ascend have an answer too. With `right`, bins are open above.
Value bucketize(const CompositeCall& call) {
  const Value x = unsqueeze(call.input(0), -1);
  const Value boundaries = inputOfRank(call, 1, 1);
  const std::int64_t count = boundaries.dim(0);
  if (count == 0) return call.builder.fill({DType::Int32, call.input(0).shape()}, 0);
  const bool right = call.attributes.flag("right");
  const auto isAbove = [&](Value bounds) { return right ? bounds <= x : bounds < x; };
  const auto isBelow = [&](Value bounds) { return right ? x < bounds : x <= bounds; };
  const Value isFirst = pick(isBelow(sliceAxis(boundaries, 0, 0, 1)), -1, 0);
  const Value outside = convert(~isFirst, DType::Int32) * static_cast<double>(count);
  if (count == 1) return outside;
  const Value holds = isAbove(sliceAxis(boundaries, 0, 0, count - 1)) & isBelow(sliceAxis(boundaries, 0, 1, count - 1));
  const Value bins = select(holds, positions(call.builder, {count - 1}, 0) + 1.0, static_cast<double>(count));
  const Value first = reduce(OpKind::Min, bins, {-1}, /*keepDims=*/false);
  return select(first < static_cast<double>(count), first, outside);
}

}  // namespace

void addIndexing(OpTable& table) {
  define(table, {"ai.graphcore::GroupedGather", 1, "data indices", "axis group_size"}, groupedGather);
  define(table,
         {"ai.graphcore::ScatterReduce", 1, "source indices initial",
          "axis_size axis reduction group_size enable_index_broadcast"},
         scatterReduce);
  define(table, {"ai.graphcore::Sort", 1, "x", "axis descending stable"}, sortAlongAxis);
  define(table, {"ai.graphcore::ReduceMedian", 1, "x", "axes keepdims"}, reduceMedian);
  define(table, {"ai.graphcore::Bucketize", 1, "x boundaries", "right"}, bucketize);
}

}  // namespace tilestep::ops::graphcore
