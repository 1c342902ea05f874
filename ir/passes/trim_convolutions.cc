#include "ir/passes/trim_convolutions.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// Each convolution is a superstep of its own, so many small ones cost more than the zeros that they save.
constexpr std::int64_t mostConvolutions = 16;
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
    spread.spacing[axis] = spread.x.dim(axis) > 1 ? spread.spacing[axis] + 1 : 1;
    if (spread.spacing[axis] > input.dim(axis)) return {};
    const bool isUntouched =
        spread.low[axis] == 0 && spread.spacing[axis] == 1 && spread.x.dim(axis) == input.dim(axis);
    if (axis < firstSpatialAxis && !isUntouched) return {};
  }
  return product(spread.spacing) > 1 && spread.x.elements() > 0 ? std::optional(spread) : std::nullopt;
}

/// Along one axis, result `shift` + phase + m * spacing meets elements, and not zeros, only at every few taps. Phases
/// that meet the same elements share one convolution, as further output channels.
struct PhaseRun {
  std::int64_t phase;
  std::int64_t count;
  std::int64_t firstTap;  ///< Of the first phase. It is one less for each of the others.
  std::int64_t taps;
  std::int64_t offset;  ///< The element under the first tap is m plus this.
};

struct Phases {
  std::int64_t spacing;
  std::int64_t tapStep;
  std::int64_t dilation;  ///< Of the taps that are left, in elements.
  std::int64_t shift;
  std::vector<PhaseRun> runs;

  Phases(const Spread& spread, std::int64_t axis, std::int64_t window, std::int64_t givenDilation)
      : spacing(spread.spacing[axis]),
        tapStep(spacing / std::gcd(spacing, givenDilation)),
        dilation(tapStep * givenDilation / spacing),
        // This makes the last phase the one that starts at tap 0, so that an undilated window has two runs at most.
        shift(((spread.low[axis] + 1) % spacing - spacing) % spacing) {
    for (const std::int64_t phase : range(spacing)) {
      const auto placeOf = [&](std::int64_t tap) { return shift + phase + tap * givenDilation - spread.low[axis]; };
      std::int64_t first = 0;
      while (first < window && placeOf(first) % spacing != 0) ++first;
      const std::int64_t taps = ceilDiv(window - first, tapStep), offset = taps > 0 ? placeOf(first) / spacing : 0;
      if (runs.empty() || runs.back().taps != taps || runs.back().offset != offset) {
        runs.push_back({phase, 0, first, taps, offset});
      }
      ++runs.back().count;
    }
  }
};

/// `shape` with one axis replaced by two.
Shape splitAxis(Shape shape, std::int64_t axis, std::int64_t outer, std::int64_t inner) {
  shape[axis] = outer;
  shape.insert(shape.begin() + axis + 1, inner);
  return shape;
}

Value mergeWithNext(Value x, std::int64_t axis) {
  Shape shape = x.shape();
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(x, shape);
}

/// Elements `start` to `start` + `size` of an axis, with zeros where it has none.
Value stretchOf(Value x, std::int64_t axis, std::int64_t start, std::int64_t size) {
  Ints low(x.rank(), 0), high = low;
  low[axis] = -start;
  high[axis] = start + size - x.dim(axis);
  return pad(x, low, high);
}

class Polyphase {
 public:
  Polyphase(const Spread& spread, const Op& conv, const Shape& weights, TensorType result)
      : groups_(conv.attributes.integer("groups")),
        epilogue_{.scale = conv.attributes.real("scale", 1), .isWide = conv.attributes.flag("wide")},
        dtype_(result.dtype),
        result_(std::move(result.shape)) {
    for (std::int64_t axis = firstSpatialAxis; axis < std::ssize(weights); ++axis) {
      phases_.emplace_back(spread, axis, weights[axis], conv.attributes.ints("dilations")[axis - firstSpatialAxis]);
      dilations_.push_back(phases_.back().dilation);
    }
  }

  std::int64_t convolutions() const {
    std::int64_t count = 1;
    for (const Phases& axis : phases_) count *= std::ranges::count_if(axis.runs, &PhaseRun::taps);
    return count;
  }

  struct Operands {
    Value x;
    Value weights;
    Value bias;
  };

  Value emit(const Operands& operands) const { return emit(operands, result_, firstSpatialAxis); }

 private:
  /// A result of `shape`, which is whole from `axis` on. On the earlier axes, the operands are those of one run.
  Value emit(const Operands& operands, const Shape& shape, std::int64_t axis) const {
    if (axis == std::ssize(shape)) {
      Epilogue epilogue = epilogue_;
      epilogue.addend = operands.bias;
      return conv(operands.x, operands.weights, Ints(dilations_.size(), 1), dilations_, groups_, epilogue);
    }
    const Phases& phases = phases_[axis - firstSpatialAxis];
    const std::int64_t positions = ceilDiv(shape[axis] - phases.shift, phases.spacing);
    Values runs;
    for (const PhaseRun& run : phases.runs) {
      // Only the positions at which some phase of the run is within the result.
      const std::int64_t begin = phases.shift + run.phase + run.count > 0 ? 0 : 1,
                         count = ceilDiv(shape[axis] - phases.shift - run.phase, phases.spacing) - begin;
      if (run.taps == 0 || count <= 0) {
        runs.push_back(withoutTerms(operands, splitAxis(shape, axis, positions, run.count)));
        continue;
      }
      Shape inner = shape;
      inner[1] *= run.count;
      inner[axis] = count;
      const Value x = stretchOf(operands.x, axis, begin + run.offset, count + (run.taps - 1) * phases.dilation);
      const Value y =
          emit({x, weightsOf(run, operands.weights, axis), repeated(operands.bias, run.count)}, inner, axis + 1);
      const Value byPhase = moveAxis(reshape(y, splitAxis(inner, 1, shape[1], run.count)), 2, axis + 1);
      runs.push_back(stretchOf(byPhase, axis, -begin, positions));
    }
    return sliceAxis(mergeWithNext(concat(runs, axis + 1), axis), axis, -phases.shift, shape[axis]);
  }

  /// Output channel o of phase p becomes channel o * count + p, which keeps it in its group.
  Value weightsOf(const PhaseRun& run, Value weights, std::int64_t axis) const {
    const std::int64_t step = phases_[axis - firstSpatialAxis].tapStep;
    if (run.count == 1) return sliceAxis(weights, axis, run.firstTap, run.taps, step);
    const Value taps = reshape(stretchOf(weights, axis, run.firstTap - run.count + 1, run.taps * step),
                               splitAxis(weights.shape(), axis, run.taps, step));
    return mergeWithNext(moveAxis(sliceAxis(taps, axis + 1, run.count - 1, run.count, -1), axis + 1, 1), 0);
  }

  static Value repeated(Value bias, std::int64_t times) {
    if (!bias || times == 1) return bias;
    return reshape(broadcastTo(reshape(bias, {bias.elements(), 1}), {bias.elements(), times}), {-1});
  }

  Value withoutTerms(const Operands& operands, const Shape& shape) const {
    if (!operands.bias) return operands.x.builder().fill({dtype_, shape}, 0);
    Shape channels(shape.size(), 1);
    channels[1] = operands.bias.elements();
    return broadcastTo(reshape(convert(operands.bias, dtype_), channels), shape);
  }

  std::vector<Phases> phases_;
  Ints dilations_;
  std::int64_t groups_;
  Epilogue epilogue_;
  DType dtype_;
  Shape result_;
};

std::optional<Values> skipZeros(Builder& /*builder*/, const Graph& old, const Op& op, const Values& inputs) {
  if (op.kind != OpKind::Conv || product(op.attributes.ints("strides")) != 1) return {};
  const TensorType& result = old[op.outputs[0]].type;
  const std::optional<Spread> spread = spreadBehind(inputs[0]);
  if (!spread || result.elements() == 0 || inputs[1].elements() == 0) return {};
  const Polyphase phases(*spread, op, inputs[1].shape(), result);
  if (phases.convolutions() > mostConvolutions) return {};
  const Value bias = inputs.size() > 2 ? broadcastTo(reshape(inputs[2], {-1}), {result.shape[1]}) : Value{};
  return Values{phases.emit({spread->x, inputs[1], bias})};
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
