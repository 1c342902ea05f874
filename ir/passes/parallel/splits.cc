#include "ir/passes/parallel/splits.h"

#include <algorithm>

#include "ir/core/emit.h"

namespace tilestep::passes {
namespace {

using enum OpKind;

constexpr std::int64_t none = -1;

/// One index of an op: the axis that it runs along in each operand, and in the results.
struct Index {
  Ints operands;
  std::int64_t results = none;
};

/// Whether cutting each run of `period` along an axis commutes with an op that keeps its operands' axes.
bool keepsRuns(const Op& op, std::int64_t axis, std::int64_t period) {
  const auto along = [&](std::string_view name) { return op.attributes.ints(name)[axis]; };
  if (op.kind == Slice) return along("steps") == 1 && along("starts") % period == 0;
  if (op.kind == Pad) return along("interior") == 0 && along("low") % period == 0;
  if (op.kind == WindowReduce) return along("window") == 1 && along("strides") == 1;
  if (op.kind == Scan || op.kind == Sort) return axis == 0;
  return isElementwise(op.kind) || op.kind == Bitcast || op.kind == Concat || op.kind == Copy || op.kind == AllReduce;
}

std::vector<Index> indicesOfProduct(const Op& op, const std::vector<TensorType>& operands, std::int64_t period) {
  std::vector<Index> indices{{{0, 0}, 0}, {{1, none}, 1}, {{none, 2}, 2}, {{2, 1}, none}};
  if (op.kind == Conv) {
    const std::int64_t groups = op.attributes.integer("groups");
    indices = {{{0, none}, 0}};
    if (groups == 1) indices.insert(indices.end(), {{{none, 0}, 1}, {{1, 1}, none}});
    const bool isDepthwise = groups == operands[0].shape[1] && groups == operands[1].shape[0];
    if (isDepthwise && groups == period) indices.push_back({{1, 0}, 1});
  }
  for (Index& index : indices) {
    if (operands.size() < 3) break;
    index.operands.push_back(index.results != none && operands[2].shape[index.results] > 1 ? index.results : none);
  }
  return indices;
}

std::vector<Index> indicesOf(const Op& op, const std::vector<TensorType>& operands, std::int64_t period) {
  if (op.kind == Dot || op.kind == Conv) return indicesOfProduct(op, operands, period);
  if (op.kind == Gather) return {{{0, 0}, 0}, {{2, none}, 2}};
  if (op.kind == Scatter) return {{{0, 0, 0}, 0}, {{2, none, 2}, 2}};
  std::vector<Index> indices;
  for (const std::int64_t axis : range(operands.empty() ? 0 : operands[0].rank())) {
    if (op.kind == Transpose) {
      indices.push_back({{op.attributes.ints("permutation")[axis]}, axis});
    } else if (op.kind == Broadcast) {
      indices.push_back({{operands[0].shape[axis] > 1 ? axis : none}, axis});
    } else if (op.kind == Reduce) {
      indices.push_back({{axis}, std::ranges::count(op.attributes.ints("axes"), axis) > 0 ? none : axis});
    } else if (keepsRuns(op, axis, period)) {
      indices.push_back({Ints(operands.size(), axis), axis});
    }
  }
  return indices;
}

}  // namespace

std::int64_t Split::rowsOf(const Shape& shape) const {
  return product({shape.begin(), shape.begin() + axis + 1}) / period;
}

std::vector<Division> Divider::divisionsOf(const Op& op, std::int64_t period) const {
  std::vector<Division> divisions;
  if (op.outputs.empty() || period < 1 || period % members_ != 0) return divisions;
  for (const Index& index : indicesOf(op, graph_.typesOf(op.inputs), period)) {
    bool fits = true;
    const auto splitOf = [&](ValueId value, std::int64_t axis) {
      const TensorType& type = graph_[value].type;
      fits = fits && type.elements() > 0 && (axis == none || type.shape[axis] % period == 0);
      return axis == none ? std::nullopt : std::optional(Split{axis, period});
    };
    Division division{.results = splitOf(op.outputs[0], index.results)};
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      division.operands.push_back(splitOf(op.inputs[i], index.operands[i]));
    }
    if (fits) divisions.push_back(std::move(division));
  }
  return divisions;
}

std::optional<Split> Divider::reshaped(Split split, ValueId from, ValueId to) const {
  const std::int64_t rows = split.rowsOf(graph_[from].type.shape);
  std::int64_t before = 1;
  for (std::int64_t axis = 0; const std::int64_t size : graph_[to].type.shape) {
    if (rows % before == 0 && size % (rows / before * members_) == 0) return Split{axis, size / (rows / before)};
    before *= size;
    ++axis;
  }
  return std::nullopt;
}

std::optional<Division> Divider::fromOperand(const Op& op, std::size_t operand, Split split) const {
  if (op.kind == Reshape) {
    const std::optional<Split> after = reshaped(split, op.inputs[0], op.outputs[0]);
    return after ? std::optional(Division{{split}, after}) : std::nullopt;
  }
  for (const Division& division : divisionsOf(op, split.period)) {
    if (division.operands[operand] == split) return division;
  }
  return std::nullopt;
}

std::optional<Division> Divider::fromResults(const Op& op, Split split) const {
  if (op.kind == Reshape) {
    const std::optional<Split> before = reshaped(split, op.outputs[0], op.inputs[0]);
    return before ? std::optional(Division{{before}, split}) : std::nullopt;
  }
  for (const Division& division : divisionsOf(op, split.period)) {
    if (division.results == split) return division;
  }
  return std::nullopt;
}

Values Divider::emit(Builder& builder, const Op& op, const Division& division, const Values& inputs) const {
  if (!division.results) return {emitPartialSums(builder, op, inputs)};
  Attributes attributes = op.attributes;
  for (const char* const name : {"shape", "starts", "sizes", "low", "high"}) {
    if (!isMovement(op.kind) || !attributes.has(name)) continue;
    Ints byAxis = attributes.ints(name);
    byAxis[division.results->axis] /= members_;
    attributes.set(name, byAxis);
  }
  if (op.kind == Conv && division.operands[0] && division.operands[1]) attributes.set("groups", inputs[0].dim(1));
  return builder.primitive(op.kind, inputs, attributes);
}

/// Sums cross the links as wide as they are kept, so that the result is still rounded once.
Value Divider::emitPartialSums(Builder& builder, const Op& op, const Values& inputs) const {
  const DType dtype = graph_[op.outputs[0]].type.dtype;
  const ReplicaGroups team{members_, 1};
  if (op.kind == Reduce) {
    const Value own = builder.primitive(Reduce, {widen(inputs[0])}, op.attributes).front();
    return convert(allReduce(op.combiner(), own, team), dtype);
  }
  Attributes attributes = op.attributes;
  attributes.erase("scale");
  const bool hasHalfPartials = inputs[0].dtype() == DType::Float16 && op.context.annotations.partials == Partials::Half;
  if (accumulatorOf(dtype) != dtype && !hasHalfPartials) attributes.set("wide", 1);
  const Value own = builder.primitive(op.kind, {inputs[0], inputs[1]}, attributes).front();
  Value sums = allReduce(Add, own, team);
  if (op.attributes.has("scale")) sums = widen(sums) * op.attributes.real("scale");
  return convert(inputs.size() > 2 ? widen(sums) + widen(inputs[2]) : sums, dtype);
}

}  // namespace tilestep::passes
