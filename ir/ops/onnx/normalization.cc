#include <limits>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// A normalisation of operand 0, which operand 1 then scales and operand 2, if given, shifts.
struct Norm {
  Shape view;            ///< The shape in which the operand is normalised...
  Ints axes;             ///< ...over these axes.
  Shape parameters;      ///< The shape in which scale and bias broadcast to the view; empty to leave them as they are.
  bool centered = true;  ///< Whether the mean is subtracted.
  bool measured = true;  ///< Otherwise mean and variance are operands 3 and 4.
};

Value viewed(const Norm& norm, Value x) { return reshape(widen(x), norm.view); }

Value parameter(const CompositeCall& call, const Norm& norm, std::int64_t operand) {
  const Value given = convert(call.input(operand), accumulatorOf(call.input(0).dtype()));
  if (!norm.parameters.empty()) return reshape(given, norm.parameters);
  if (broadcastShapes(given.shape(), norm.view) != norm.view) {
    throw Error("operand {}, {}, does not broadcast to {}", operand, call.input(operand).type(), toString(norm.view));
  }
  return given;
}

double epsilonOf(const CompositeCall& call) { return call.attributes.real("epsilon", 1e-5F); }

Value inverseDeviationOf(const CompositeCall& call, Value variance) { return 1 / sqrt(variance + epsilonOf(call)); }

Statistics statisticsOf(const CompositeCall& call, const Norm& norm) {
  if (norm.measured) return standardize(reshape(call.input(0), norm.view), norm.axes, epsilonOf(call), norm.centered);
  const Value mean = parameter(call, norm, 3), variance = parameter(call, norm, 4);
  const Value inverseDeviation = inverseDeviationOf(call, variance);
  return {mean, variance, inverseDeviation, (viewed(norm, call.input(0)) - mean) * inverseDeviation};
}

Value likeOperand(const CompositeCall& call, std::int64_t operand, Value x) {
  return convert(reshape(x, call.input(operand).shape()), call.input(operand).dtype());
}

Value normalized(const CompositeCall& call, const Norm& norm, const Statistics& statistics) {
  const Value scaled = statistics.standard * parameter(call, norm, 1);
  const Value y = reshape(call.has(2) ? scaled + parameter(call, norm, 2) : scaled, call.input(0).shape());
  // RMSNormalization, the one norm that is not centered, has its scale's type.
  return convert(y, call.input(norm.centered ? 0 : 1).dtype());
}

using NormOf = Norm (*)(const CompositeCall&);

Composite::Gradient gradientOf(NormOf normOf) {
  return [normOf](const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) -> Values {
    for (std::size_t i = 1; i < gradients.size(); ++i) {
      if (gradients[i]) throw Error("its statistics, such as output {}, are not differentiable", i);
    }
    const Norm norm = normOf(call);
    const Statistics statistics = statisticsOf(call, norm);
    const Value standard = statistics.standard;
    const Value g = viewed(norm, gradients[0]);
    const Value scale = parameter(call, norm, 1);
    const Value scaled = g * scale;
    Value inner = scaled;
    if (norm.measured) inner = inner - standard * reduceMean(scaled * standard, norm.axes);
    if (norm.measured && norm.centered) inner = inner - reduceMean(scaled, norm.axes);
    Values result{likeOperand(call, 0, inner * statistics.inverseDeviation),
                  likeOperand(call, 1, sumTo(g * standard, scale.shape()))};
    if (call.has(2)) result.push_back(likeOperand(call, 2, sumTo(g, parameter(call, norm, 2).shape())));
    return result;
  };
}

void defineNorm(OpTable& table, const Signature& signature, NormOf normOf) {
  const auto expansion = [normOf](const CompositeCall& call) {
    const Norm norm = normOf(call);
    return normalized(call, norm, statisticsOf(call, norm));
  };
  define(table, signature, expansion, gradientOf(normOf));
}

Shape perChannel(Value x) {
  Shape shape(x.rank() - 1, 1);
  shape.front() = x.dim(1);
  return shape;
}

Norm overBatch(const CompositeCall& call) {
  const Value given = inputOfLeastRank(call, 0, 1);
  const bool training = call.version() >= 14 ? call.attributes.flag("training_mode") : call.outputCount() > 1;
  if (given.rank() == 1) return {{given.dim(0), 1}, {0}, {1}, true, training};
  if (!call.attributes.flag("spatial", true)) return {given.shape(), {0}, part(given.shape(), 1), true, training};
  return {given.shape(), joined({0}, axesBetween(2, given.rank())), perChannel(given), true, training};
}

Values batchNormalization(const CompositeCall& call) {
  const Norm norm = overBatch(call);
  if (!norm.measured) {
    const Value factor = parameter(call, norm, 1) * inverseDeviationOf(call, parameter(call, norm, 4));
    const Value offset = parameter(call, norm, 2) - parameter(call, norm, 3) * factor;
    return {likeOperand(call, 0, viewed(norm, call.input(0)) * factor + offset)};
  }
  const Statistics batch = statisticsOf(call, norm);
  const double momentum = call.attributes.real("momentum", 0.9F);
  const auto running = [&](std::int64_t operand, Value latest) {
    return likeOperand(call, operand, parameter(call, norm, operand) * momentum + latest * (1 - momentum));
  };
  return {normalized(call, norm, batch), running(3, batch.mean), running(4, batch.variance),
          likeOperand(call, 3, batch.mean), likeOperand(call, 4, batch.variance)};
}

Norm overInstance(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 2);
  return {x.shape(), axesBetween(2, x.rank()), perChannel(x)};
}

/// Before opset 21, scale and bias have an element for each group rather than for each channel.
Norm overGroups(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 2);
  const std::int64_t groups = positive(call, "num_groups");
  const std::int64_t members = divideEvenly(x.dim(1), groups, "channels");
  return {
      {x.dim(0), groups, members, product(part(x.shape(), 2))}, {2, 3}, {groups, call.version() < 21 ? 1 : members, 1}};
}

Norm overLayer(const CompositeCall& call) {
  const Value x = call.input(0);
  return {x.shape(), axesBetween(normalizeAxis(call.attributes.integer("axis", -1), x.rank()), x.rank())};
}

Norm overLayerUncentered(const CompositeCall& call) {
  Norm norm = overLayer(call);
  norm.centered = false;
  return norm;
}

Values layerNormalization(const CompositeCall& call) {
  const Norm norm = overLayer(call);
  const Statistics statistics = statisticsOf(call, norm);
  const DType stash = dtypeAttribute(call, "stash_type", DType::Float32);
  return {normalized(call, norm, statistics), convert(statistics.mean, stash),
          convert(statistics.inverseDeviation, stash)};
}

Value meanVarianceNormalization(const CompositeCall& call) {
  const Value x = widen(call.input(0));
  Ints axes = normalizeAxes(call.attributes.ints("axes", {0, 2, 3}), x.rank());
  if (axes.empty()) axes = range(x.rank());
  const Value scale = 1 / unitOf(x, axes), scaled = x * scale;
  const Value centered = scaled - reduceMean(scaled, axes);
  const Value epsilon = maximum(call.attributes.real("epsilon", 1e-9) * scale, std::numeric_limits<float>::min());
  return likeOperand(call, 0, centered / (sqrt(reduceMean(centered * centered, axes)) + epsilon));
}

Value lpNormalization(const CompositeCall& call) {
  const Ints axes{call.attributes.integer("axis", -1)};
  const Value wide = widen(call.input(0));
  const Value x = wide * (1 / unitOf(wide, axes));
  const std::int64_t p = call.attributes.integer("p", 2);
  if (p != 1 && p != 2) throw Error("p is {}, but must be 1 or 2", p);
  const Value sum = reduceSum(p == 1 ? abs(x) : x * x, axes);
  const Value nonzero = select(equal(sum, 0), 1, sum);
  return likeOperand(call, 0, x / (p == 1 ? nonzero : sqrt(nonzero)));
}

Value localResponseNormalization(const CompositeCall& call) {
  const Value given = inputOfLeastRank(call, 0, 2);
  // Each window of bfloat16 would need a scale of its own to keep its squares within float32.
  const Value x = given.dtype() == DType::BFloat16 ? convert(given, DType::Float64) : widen(given);
  const std::int64_t size = positive(call, "size");
  const auto onChannels = [&](std::int64_t value, std::int64_t elsewhere) {
    Ints values(x.rank(), elsewhere);
    values[1] = value;
    return values;
  };
  const Value squares = pad(x * x, onChannels((size - 1) / 2, 0), onChannels(size / 2, 0));
  const Value sums = windowReduce(OpKind::Add, squares, onChannels(size, 1), onChannels(1, 1), onChannels(1, 1));
  const Value base = call.attributes.real("bias", 1) + sums * (call.attributes.real("alpha", 1e-4F) / size);
  return likeOperand(call, 0, x / power(base, call.attributes.real("beta", 0.75)));
}

}  // namespace

void addNormalization(OpTable& table) {
  const std::string_view batchOperands = "X scale B mean var";
  define(table, {"BatchNormalization", 6, batchOperands, "epsilon is_test momentum spatial"}, batchNormalization,
         gradientOf(overBatch));
  define(table, {"BatchNormalization", 14, batchOperands, "epsilon momentum training_mode"}, batchNormalization,
         gradientOf(overBatch));
  // ONNX has it from opset 17, but ONNX Runtime's optimiser writes it into a model of any.
  define(table, {"LayerNormalization", 1, "X Scale B", "axis epsilon stash_type"}, layerNormalization,
         gradientOf(overLayer));
  defineNorm(table, {"RMSNormalization", 23, "X scale", "axis epsilon stash_type"}, overLayerUncentered);
  defineNorm(table, {"InstanceNormalization", 6, "input scale B", "epsilon"}, overInstance);
  for (const std::int64_t since : {18, 21}) {
    defineNorm(table, {"GroupNormalization", since, "X scale bias", "epsilon num_groups stash_type"}, overGroups);
  }
  define(table, {"MeanVarianceNormalization", 9, "X", "axes epsilon"}, meanVarianceNormalization);
  define(table, {"LpNormalization", 1, "input", "axis p"}, lpNormalization);
  define(table, {"LRN", 1, "X", "alpha beta bias size"}, localResponseNormalization);
  for (const std::string kind : {"Batch", "Layer", "RMS", "Instance", "Group", "MeanVariance", "Lp"}) {
    table.amend(kind + "Normalization", [](Composite& norm) { norm.normalizes = true; });
  }
  table.amend("BatchNormalization", [](Composite& norm) { norm.runningStatistics = {{3, 1}, {4, 2}}; });
}

}  // namespace tilestep::ops::onnx
