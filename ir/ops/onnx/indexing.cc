#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

Value gatherAxis(const CompositeCall& call) {
  const Value data = call.input(0);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), data.rank());
  const std::int64_t size = data.dim(axis);
  const auto known = isInteger(call.input(1).dtype()) ? call.tryConstant(1) : std::nullopt;
  if (!known) return take(data, wrapIndices(call.input(1), size), axis, StrayIndex::Refuse);
  Ints indices = known->toInts();
  for (std::int64_t& index : indices) index += index < 0 && index >= -size ? size : 0;
  const Shape shape = joined(joined(part(data.shape(), 0, axis), known->shape()), part(data.shape(), axis + 1));
  return reshape(takeKnown(data, indices, axis), shape);
}

/// The corner of `data` that elementwise `indices` cover: they may be shorter than it on the other axes.
Value coveredBy(Value data, Value indices, std::int64_t axis) {
  Shape sizes = indices.shape();
  bool fits = indices.rank() == data.rank();
  if (fits) sizes[axis] = data.dim(axis);
  for (std::int64_t i = 0; fits && i < data.rank(); ++i) fits = sizes[i] <= data.dim(i);
  if (!fits) throw Error("indices {} do not fit data {} beside axis {}", indices.type(), data.type(), axis);
  return slice(data, Ints(data.rank(), 0), sizes);
}

Value gatherElements(const CompositeCall& call) {
  const Value data = call.input(0);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), data.rank());
  return takeAlongAxis(coveredBy(data, call.input(1), axis), wrapIndices(call.input(1), data.dim(axis)), axis);
}

/// The mean of each element and its updates. That of integers rounds down, and is exact however large their sum.
Value scatterMean(Value data, Value indices, Value updates) {
  const auto add = [&](Value x, Value terms) { return scatter(x, indices, terms, OpKind::Add, StrayIndex::Refuse); };
  const DType dtype = data.dtype();
  if (dtype == DType::Bool) throw Error("bools have no mean");
  const DType wide = isFloat(dtype) ? accumulatorOf(dtype) : isSigned(dtype) ? DType::Int64 : DType::UInt64;
  const auto ones = [&](Value x) { return data.builder().fill({DType::Int32, {x.dim(0), x.dim(1), 1}}, 1); };
  const Value counts = convert(add(ones(data), ones(updates)), wide);
  const Value countsOfUpdates = maximum(gather(counts, indices), 1);
  data = convert(data, wide);
  updates = convert(updates, wide);
  const Value quotients = add(data / counts, updates / countsOfUpdates);
  if (isFloat(dtype)) return convert(quotients, dtype);
  const Value remainders = add(data % counts, updates % countsOfUpdates);
  return convert(quotients + (remainders - floorMod(remainders, counts)) / counts, dtype);
}

/// The Scatter primitive, by the operator's `reduction`.
Value scatterReduced(const CompositeCall& call, Value data, Value indices, Value updates) {
  const std::string name = choice(call, "reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean") return scatterMean(data, indices, updates);
  std::optional<OpKind> combiner;
  if (name != "none") combiner = parseOpKind(name);
  if (combiner && data.dtype() == DType::Bool) combiner = name == "add" || name == "max" ? OpKind::Or : OpKind::And;
  return scatter(data, indices, updates, combiner, StrayIndex::Refuse);
}

Value scatterAlongAxis(const CompositeCall& call, Value updates) {
  const Value data = call.input(0);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), data.rank());
  const Value indices = wrapIndices(call.input(1), data.dim(axis));
  expectShape("updates", updates, indices.shape());
  const Value lines = moveAxis(coveredBy(data, indices, axis), axis, -1);
  const std::int64_t rows = product(part(lines.shape(), 0, lines.rank() - 1));
  const std::int64_t count = indices.dim(axis);
  const Value written = scatterReduced(call, reshape(lines, {rows, data.dim(axis), 1}),
                                       reshape(moveAxis(indices, axis, -1), {rows, count}),
                                       reshape(moveAxis(updates, axis, -1), {rows, count, 1}));
  const Value corner = moveAxis(reshape(written, lines.shape()), -1, axis);
  if (corner.shape() == data.shape()) return corner;
  const Ints none(data.rank(), 0);
  Ints rest;
  for (std::int64_t i = 0; i < data.rank(); ++i) rest.push_back(data.dim(i) - corner.dim(i));
  return select(pad(call.builder.fill({DType::Bool, corner.shape()}, 1), none, rest), pad(corner, none, rest), data);
}

Value scatterElements(const CompositeCall& call) { return scatterAlongAxis(call, call.input(2)); }

/// As PyTorch does, PopART leaves out the updates that have no indices.
Value scatterInPopart(const CompositeCall& call) {
  const Value updates = inputOfRank(call, 2, call.input(1).rank());
  Shape used = updates.shape();
  for (const std::int64_t axis : range(updates.rank())) used[axis] = std::min(used[axis], call.input(1).dim(axis));
  return scatterAlongAxis(call, slice(updates, Ints(updates.rank()), used));
}

/// GatherND's and ScatterND's operands in the form that the primitives take.
struct TupleAccess {
  Value data;
  Value indices;
  Shape sliceShape;  ///< Of all the indexed slices together.
};

TupleAccess accessByTuples(const CompositeCall& call) {
  const Value data = call.input(0);
  const Value tuples = inputOfLeastRank(call, 1, 1);
  const std::int64_t batched = call.attributes.integer("batch_dims", 0);
  const std::int64_t depth = tuples.dim(-1);
  if (batched < 0 || batched >= tuples.rank() || batched + depth > data.rank() ||
      part(tuples.shape(), 0, batched) != part(data.shape(), 0, batched)) {
    throw Error("indices {} do not fit data {} with {} batch axes", tuples.type(), data.type(), batched);
  }
  const Shape indexed = part(data.shape(), batched, batched + depth);
  const Shape outer = part(tuples.shape(), 0, tuples.rank() - 1);
  const Shape inner = part(data.shape(), batched + depth);
  Values indices;
  for (std::int64_t i = 0; i < depth; ++i) indices.push_back(wrapIndices(pick(tuples, -1, i), indexed[i]));
  const Value flat = depth > 0 ? flatIndices(indices, indexed) : call.builder.fill({DType::Int32, outer}, 0);
  const std::int64_t batches = product(part(outer, 0, batched));
  return {reshape(data, {batches, product(indexed), product(inner)}),
          reshape(flat, {batches, product(part(outer, batched))}), joined(outer, inner)};
}

Value gatherTuples(const CompositeCall& call) {
  const TupleAccess access = accessByTuples(call);
  return reshape(gather(access.data, access.indices, StrayIndex::Refuse), access.sliceShape);
}

Value scatterTuples(const CompositeCall& call) {
  const TupleAccess access = accessByTuples(call);
  expectShape("updates", call.input(2), access.sliceShape);
  const Value updates = reshape(call.input(2), {1, access.indices.dim(1), access.data.dim(2)});
  return reshape(scatterReduced(call, access.data, access.indices, updates), call.input(0).shape());
}

Value tensorScatter(const CompositeCall& call) {
  const Value cache = call.input(0);
  const Value update = inputOfRank(call, 1, cache.rank());
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", -2), cache.rank());
  if (axis == 0) throw Error("axis must not be the batch axis");
  const std::int64_t length = update.dim(axis);
  Shape shape = cache.shape();
  shape[axis] = std::min(length, cache.dim(axis));
  expectShape("update", update, shape);

  Value slots = convert(positions(call.builder, {1, 1, length}, 2), DType::Int64);
  if (call.has(2)) slots = slots + convert(reshape(call.input(2), {cache.dim(0), 1, 1}), DType::Int64);
  if (choice(call, "mode", {"linear", "circular"}) == "circular") {
    slots = floorMod(slots, call.builder.scalar(DType::Int64, cache.dim(axis)));
  }
  slots = broadcastTo(slots, {cache.dim(0), product(part(shape, 1, axis)), length});
  const std::int64_t rows = product(part(shape, 0, axis));
  const std::int64_t width = product(part(shape, axis + 1));
  return reshape(scatter(reshape(cache, {rows, cache.dim(axis), width}), reshape(slots, {rows, length}),
                         reshape(update, {rows, length, width}), std::nullopt, StrayIndex::Refuse),
                 cache.shape());
}

Value oneHot(const CompositeCall& call) {
  const std::int64_t depth = constantInteger(call, 1);
  const Value values = call.input(2);
  expectShape("values", values, {2});
  Value indices = call.input(0);
  if (indices.dtype() != DType::Int32) indices = convert(indices, DType::Int64);
  if (call.version() >= 11) indices = wrapIndices(indices, depth);
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", -1), indices.rank() + 1);
  const Value classes =
      alongAxis(convert(positions(call.builder, {depth}, 0), indices.dtype()), axis, indices.rank() + 1);
  return select(equal(unsqueeze(indices, axis), classes), pick(values, 0, 1), pick(values, 0, 0));
}

Value reverseSequence(const CompositeCall& call) {
  const std::int64_t batchAxis = call.attributes.integer("batch_axis", 1);
  const std::int64_t timeAxis = call.attributes.integer("time_axis", 0);
  if ((batchAxis != 0 && batchAxis != 1) || timeAxis != 1 - batchAxis) {
    throw Error("batch_axis and time_axis must be 0 and 1 in either order, but are {} and {}", batchAxis, timeAxis);
  }
  const Value x = moveAxis(inputOfLeastRank(call, 0, 2), batchAxis, 0);
  expectShape("sequence_lens", call.input(1), {x.dim(0)});
  const Value lengths = unsqueeze(call.input(1), 1);
  const Value times = convert(positions(call.builder, {1, x.dim(1)}, 1), lengths.dtype());
  const Value rows = reshape(x, {x.dim(0), x.dim(1), product(part(x.shape(), 2))});
  const Value reversed = gather(rows, select(times < lengths, lengths - 1 - times, times), StrayIndex::Refuse);
  return moveAxis(reshape(reversed, x.shape()), 0, batchAxis);
}

/// How often each of `grams`, [count, n], occurs in each of `rows`, with up to `maxSkip` items between its own.
Value countGrams(Value rows, Value grams, std::int64_t maxSkip) {
  const std::int64_t n = grams.dim(1);
  Value counts = rows.builder().fill({DType::Float32, {rows.dim(0), grams.dim(0)}}, 0);
  for (std::int64_t skip = 0; skip <= (n == 1 ? 0 : maxSkip); ++skip) {
    const std::int64_t starts = rows.dim(1) - (n - 1) * (skip + 1);
    if (starts <= 0) break;
    Value match;
    for (std::int64_t i = 0; i < n; ++i) {
      const Value same = equal(unsqueeze(sliceAxis(rows, 1, i * (skip + 1), starts), 2), pick(grams, 1, i));
      match = match ? match & same : same;
    }
    counts = counts + reduceSum(convert(match, DType::Float32), {1}, false);
  }
  return counts;
}

Value tfIdf(const CompositeCall& call) {
  const Attributes& given = call.attributes;
  if (given.has("pool_strings")) throw Error("strings are not supported");
  const Value x = inputOfLeastRank(call, 0, 1);
  const Value rows = convert(x.rank() == 1 ? unsqueeze(x, 0) : inputOfRank(call, 0, 2), DType::Int64);
  const Value pool = integers(call.builder, given.ints("pool_int64s"));
  const Ints bounds = joined(given.ints("ngram_counts"), {pool.elements()});
  Values counts;
  for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
    if (bounds[n - 1] < 0 || bounds[n] < bounds[n - 1]) throw Error("ngram_counts must ascend within the pool");
    const Value items = sliceAxis(pool, 0, bounds[n - 1], bounds[n] - bounds[n - 1]);
    const Value grams = reshape(items, {divideEvenly(items.elements(), n, "items of the pool"), n});
    const bool counted = n >= given.integer("min_gram_length") && n <= given.integer("max_gram_length");
    counts.push_back(counted ? countGrams(rows, grams, given.integer("max_skip_count"))
                             : call.builder.fill({DType::Float32, {rows.dim(0), grams.dim(0)}}, 0));
  }
  const Ints& slots = given.ints("ngram_indexes");
  std::int64_t width = 0;
  for (const std::int64_t slot : slots) width = std::max(width, std::min(slot, maxElements) + 1);
  Value y = put(call.builder.fill({DType::Float32, {rows.dim(0), width}}, 0), integers(call.builder, slots),
                concat(counts, 1), 1, OpKind::Add, StrayIndex::Refuse);
  const std::string mode = choice(call, "mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && given.has("weights")) y = y * reals(call.builder, given.reals("weights"), DType::Float32);
  return x.rank() == 1 ? pick(y, 0, 0) : y;
}

}  // namespace

void addIndexing(OpTable& table) {
  define(table, {"Gather", 1, "data indices", "axis"}, gatherAxis);
  define(table, {"GatherElements", 11, "data indices", "axis"}, gatherElements);
  define(table, {"GatherND", 11, "data indices", "batch_dims"}, gatherTuples);
  define(table, {"Scatter", 9, "data indices updates", "axis"}, scatterElements);
  define(table, {"ScatterElements", 11, "data indices updates", "axis reduction"}, scatterElements);
  define(table, {"popart::Scatter", 9, "data indices updates", "axis"}, scatterInPopart);
  define(table, {"popart::ScatterElements", 11, "data indices updates", "axis reduction"}, scatterInPopart);
  define(table, {"ScatterND", 11, "data indices updates", "reduction"}, scatterTuples);
  define(table, {"TensorScatter", 24, "past_cache update write_indices", "axis mode"}, tensorScatter);
  for (const std::int64_t since : {9, 11}) define(table, {"OneHot", since, "indices depth values", "axis"}, oneHot);
  define(table, {"ReverseSequence", 10, "input sequence_lens", "batch_axis time_axis"}, reverseSequence);
  define(table,
         {"TfIdfVectorizer", 9, "X",
          "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings "
          "weights"},
         tfIdf);
}

}  // namespace tilestep::ops::onnx
