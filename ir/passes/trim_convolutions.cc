#include "ir/passes/trim_convolutions.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// Each phase is a superstep of its own, so many small ones cost more than the zeros that they save.
constexpr std::int64_t mostPhases = 16;
constexpr std::int64_t firstSpatialAxis = 2;

const Op* producerOf(Value value, OpKind kind) {
  const Op* const producer = value.builder().producerOf(value);
  return producer != nullptr && producer->kind == kind ? producer : nullptr;
}

bool takesEveryElement(const Op& slice) {
  return std::ranges::all_of(slice.attributes.ints("steps"), [](std::int64_t step) { return step == 1; });
}

/// Element i of `x` stands at low + i * spacing along each axis, among zeros.
struct Spread {
  Value x;
  Ints low;
  Ints spacing;
};

std::optional<Spread> spreadBehind(Value input) {
  Builder& builder = input.builder();
  Ints cropped(input.rank(), 0);
  Value padded = input;
  if (const Op* crop = producerOf(input, OpKind::Slice); crop != nullptr && takesEveryElement(*crop)) {
    cropped = crop->attributes.ints("starts");
    padded = builder.value(crop->inputs[0]);
  }
  const Op* const padding = producerOf(padded, OpKind::Pad);
  if (padding == nullptr || padding->attributes.tensor("value").item() != 0) return {};
  Spread spread{builder.value(padding->inputs[0]), padding->attributes.ints("low"),
                padding->attributes.ints("interior")};
  for (const std::int64_t axis : range(input.rank())) {
    spread.low[axis] -= cropped[axis];
    ++spread.spacing[axis];
    const bool isUntouched =
        spread.low[axis] == 0 && spread.spacing[axis] == 1 && spread.x.dim(axis) == input.dim(axis);
    if (axis < firstSpatialAxis && !isUntouched) return {};
  }
  const std::int64_t phases = product(spread.spacing);
  return phases > 1 && phases <= mostPhases && spread.x.elements() > 0 ? std::optional(spread) : std::nullopt;
}

class Polyphase {
 public:
  Polyphase(Spread spread, const Op& conv, Value bias, TensorType result)
      : spread_(std::move(spread)),
        dilations_(conv.attributes.ints("dilations")),
        groups_(conv.attributes.integer("groups")),
        epilogue_{conv.attributes.real("scale", 1), bias, conv.attributes.flag("wide")},
        dtype_(result.dtype),
        result_(std::move(result.shape)) {}

  /// The result, whole along `axis` and the later axes, for the phases of the earlier ones that `x` and `weights` are
  /// cut down to.
  Value emit(Value x, Value weights, Ints dilations, std::int64_t axis) const {
    if (axis == x.rank()) return conv(x, weights, Ints(dilations.size(), 1), dilations, groups_, epilogue_);
    const std::int64_t spacing = spread_.spacing[axis], dilation = dilations_[axis - firstSpatialAxis];
    const std::int64_t tapStep = spacing / std::gcd(spacing, dilation), positions = ceilDiv(result_[axis], spacing);
    dilations.push_back(tapStep * dilation / spacing);
    Shape shape = result_;
    for (std::int64_t cut = firstSpatialAxis; cut <= axis; ++cut) {
      shape[cut] = ceilDiv(result_[cut], spread_.spacing[cut]);
    }
    shape.insert(shape.begin() + axis + 1, 1);

    Values phases;
    for (const std::int64_t phase : range(spacing)) {
      // Result y = phase + m * spacing meets an element only at the taps where y + tap * dilation - low is a multiple.
      const auto offsetAt = [&](std::int64_t tap) { return phase + tap * dilation - spread_.low[axis]; };
      std::int64_t first = 0;
      while (first < weights.dim(axis) && offsetAt(first) % spacing != 0) ++first;
      const std::int64_t taps = ceilDiv(weights.dim(axis) - first, tapStep);
      if (taps == 0) {
        phases.push_back(withoutTerms(x.builder(), shape));
        continue;
      }
      Ints low(x.rank(), 0), high = low;
      low[axis] = -offsetAt(first) / spacing;
      high[axis] = positions + (taps - 1) * dilations.back() - x.dim(axis) - low[axis];
      phases.push_back(
          reshape(emit(pad(x, low, high), sliceAxis(weights, axis, first, taps, tapStep), dilations, axis + 1), shape));
    }
    shape.erase(shape.begin() + axis + 1);
    shape[axis] *= spacing;
    return sliceAxis(reshape(concat(phases, axis + 1), shape), axis, 0, result_[axis]);
  }

 private:
  Value withoutTerms(Builder& builder, const Shape& shape) const {
    if (!epilogue_.addend) return builder.fill({dtype_, shape}, 0);
    Shape channels(shape.size(), 1);
    channels[1] = epilogue_.addend.elements();
    return broadcastTo(reshape(convert(epilogue_.addend, dtype_), channels), shape);
  }

  Spread spread_;
  Ints dilations_;
  std::int64_t groups_;
  Epilogue epilogue_;
  DType dtype_;
  Shape result_;
};

std::optional<Values> skipZeros(Builder& /*builder*/, const Graph& old, const Op& op, const Values& inputs) {
  if (op.kind != OpKind::Conv || product(op.attributes.ints("strides")) != 1) return {};
  const std::optional<Spread> spread = spreadBehind(inputs[0]);
  if (!spread) return {};
  const Polyphase phases(*spread, op, inputs.size() > 2 ? inputs[2] : Value{}, old[op.outputs[0]].type);
  return Values{phases.emit(spread->x, inputs[1], {}, firstSpatialAxis)};
}

/// How often each value is used, by its index.
Ints usesIn(const Graph& graph) {
  Ints uses(graph.values.size(), 0);
  for (const ValueId result : graph.results) ++uses[result.index];
  for (const Op& op : graph.ops) {
    for (const ValueId input : operandsOf(op)) ++uses[input.index];
  }
  return uses;
}

/// Brings a slice up to the convolution that it is separated from by a transpose.
std::optional<Values> sliceFirst(const Ints& uses, Builder& builder, const Graph& /*old*/, const Op& op,
                                 const Values& inputs) {
  const Op* const producer = op.kind == OpKind::Slice ? producerOf(inputs[0], OpKind::Transpose) : nullptr;
  if (producer == nullptr || uses[op.inputs[0].index] != 1) return {};
  const Value result = builder.value(producer->inputs[0]);
  if (producerOf(result, OpKind::Conv) == nullptr) return {};
  const Ints order = producer->attributes.ints("permutation");
  const auto before = [&](std::string_view name) { return permuted(op.attributes.ints(name), inverseOf(order)); };
  return Values{transpose(slice(result, before("starts"), before("sizes"), before("steps")), order)};
}

std::optional<Values> skipUnread(const Ints& uses, Builder& builder, const Graph& /*old*/, const Op& op,
                                 const Values& inputs) {
  const Op* const producer = op.kind == OpKind::Slice ? producerOf(inputs[0], OpKind::Conv) : nullptr;
  if (producer == nullptr || !takesEveryElement(op) || uses[op.inputs[0].index] != 1) return {};
  const Op wide = *producer;
  const Ints& strides = wide.attributes.ints("strides");
  const Value x = builder.value(wide.inputs[0]), weights = builder.value(wide.inputs[1]);
  Ints starts = op.attributes.ints("starts"), sizes = op.attributes.ints("sizes");
  if (product(sizes) == 0 || sizes[1] != inputs[0].dim(1)) return {};
  sizes[1] = x.dim(1);
  for (std::int64_t axis = firstSpatialAxis; axis < x.rank(); ++axis) {
    const std::int64_t stride = strides[axis - firstSpatialAxis],
                       dilation = wide.attributes.ints("dilations")[axis - firstSpatialAxis];
    starts[axis] *= stride;
    sizes[axis] = (sizes[axis] - 1) * stride + (weights.dim(axis) - 1) * dilation + 1;
  }
  builder.context = wide.context;
  Values operands{slice(x, starts, sizes), weights};
  if (wide.inputs.size() > 2) operands.push_back(builder.value(wide.inputs[2]));
  return builder.primitive(OpKind::Conv, operands, wide.attributes);
}

}  // namespace

void trimConvolutions(Program& program, GraphId graph) {
  if (std::ranges::count(program[graph].ops, OpKind::Conv, &Op::kind) == 0) return;
  rewriteGraph(program, graph, std::bind_front(sliceFirst, usesIn(program[graph])));
  removeDeadOps(program, graph);
  rewriteGraph(program, graph, std::bind_front(skipUnread, usesIn(program[graph])));
  rewriteGraph(program, graph, skipZeros);
}

}  // namespace tilestep::passes
