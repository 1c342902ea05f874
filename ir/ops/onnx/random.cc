#include <bit>
#include <numbers>

#include "ir/core/library_function.h"
#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

// Each of these operators takes one operand beyond ONNX's: a uint32[2] seed, which the importer supplies.
// Without it the draws follow from the `seed` attribute alone.

Value seedOf(const CompositeCall& call, std::int64_t operand) {
  if (call.has(operand)) return call.input(operand);
  const auto bits = std::bit_cast<std::int64_t>(call.attributes.real("seed", 0));
  return integers(call.builder, {bits >> 32, bits}, DType::UInt32);
}

Value realsFor(Value draws, DType dtype) {
  if (!isFloat(dtype)) throw Error("dtype is {}, but must be a float type", dtype);
  return convert(draws, accumulatorOf(dtype));
}

Value uniform(const CompositeCall& call, Value seed, const TensorType& type) {
  const double low = call.attributes.real("low", 0);
  const Value draws = realsFor(randomUniform(seed, type.shape), type.dtype);
  return convert(draws * (call.attributes.real("high", 1) - low) + low, type.dtype);
}

/// The Box-Muller transform.
Value normal(const CompositeCall& call, Value seed, const TensorType& type) {
  const Value standard = asLibraryFunction(call.builder, "random_normal", [&] {
    const auto draws = [&](double salt) {
      return realsFor(randomUniform(deriveSeed(seed, call.builder.scalar(DType::Int32, salt)), type.shape), type.dtype);
    };
    const Value radius = sqrt(-2 * log(1 - draws(0)));
    return radius * unary(OpKind::Cos, 2 * std::numbers::pi * draws(1));
  });
  return convert(standard * call.attributes.real("scale", 1) + call.attributes.real("mean", 0), type.dtype);
}

void defineDistribution(OpTable& table, const std::string& name, const std::string& attributes,
                        Value (*draw)(const CompositeCall&, Value, const TensorType&)) {
  define(table, {name, 1, "seed", attributes + " dtype seed shape"}, [draw](const CompositeCall& call) {
    return draw(call, seedOf(call, 0), {dtypeAttribute(call, "dtype", DType::Float32), call.attributes.ints("shape")});
  });
  define(table, {name + "Like", 1, "input seed", attributes + " dtype seed"}, [draw](const CompositeCall& call) {
    return draw(call, seedOf(call, 1), {dtypeAttribute(call, "dtype", call.input(0).dtype()), call.input(0).shape()});
  });
}

Value bernoulli(const CompositeCall& call) {
  const Value p = call.input(0);
  const Value draws = realsFor(randomUniform(seedOf(call, 1), p.shape()), p.dtype());
  return convert(draws < widen(p), dtypeAttribute(call, "dtype", p.dtype()));
}

/// A sample's class is the number of cumulative probabilities that its draw reaches.
Value multinomial(const CompositeCall& call) {
  const Value logits = widen(inputOfRank(call, 0, 2));
  const Value bounds = unsqueeze(scan(OpKind::Add, softmax(logits, {1}), 1), 1);
  const std::int64_t last = logits.dim(1) - 1;
  const Value draws = randomUniform(seedOf(call, 1), {logits.dim(0), positive(call, "sample_size", 1), 1});
  const Value reached =
      sliceAxis(bounds, 2, 0, last) <= realsFor(draws, logits.dtype()) * sliceAxis(bounds, 2, last, 1);
  return convert(reduceSum(convert(reached, DType::Int32), {2}, false), dtypeAttribute(call, "dtype", DType::Int32));
}

constexpr std::int64_t dropoutSeed = 3;

double checkedRatio(double ratio) {
  if (ratio >= 0 && ratio < 1) return ratio;
  throw Error("ratio is {}, but must be at least 0 and below 1", ratio);
}

/// The share of elements that is dropped, as a float32 scalar; unset if none can be.
Value dropRatio(const CompositeCall& call) {
  const auto stated = [&] {
    return call.builder.scalar(DType::Float32, checkedRatio(call.attributes.real("ratio", 0.5)));
  };
  if (call.version() < 7) return call.attributes.flag("is_test") ? Value{} : stated();
  // These opsets leave the mode to the runtime, which asks for training by giving a seed.
  if (call.version() < 12) return call.has(dropoutSeed) ? stated() : Value{};
  if (!call.has(2)) return {};
  const auto training = call.tryConstant(2);
  if (training && training->item() == 0) return {};
  const Value ratio = call.has(1) ? convert(reshape(call.input(1), {}), DType::Float32) : stated();
  return training ? ratio : select(reshape(call.input(2), {}), ratio, 0);
}

Values dropout(const CompositeCall& call) {
  const Value x = call.input(0);
  const DType maskType = call.version() < 10 ? x.dtype() : DType::Bool;
  const Value ratio = dropRatio(call);
  if (!ratio) return {x, call.builder.fill({maskType, x.shape()}, 1)};
  const Value scale = 1 / (1 - realsFor(ratio, x.dtype()));
  Value kept;
  const Value y = asLibraryFunction(call.builder, "dropout", [&] {
    kept = randomUniform(seedOf(call, dropoutSeed), x.shape()) >= ratio;
    return select(kept, widen(x) * scale, 0);
  });
  return {convert(y, x.dtype()), convert(kept, maskType)};
}

/// Dropout that cannot drop is the identity, and a model that has only such needs no seed.
bool mayDrop(std::int64_t version, const Attributes& attributes, const Values& operands, bool training) {
  if (version < 7) return !attributes.flag("is_test");
  if (version < 12) return training;
  if (operands.size() < 3 || !operands[2]) return false;
  const auto mode = operands[2].builder().known(operands[2]);
  return !mode || mode->item() != 0;
}

}  // namespace

std::optional<std::size_t> missingSeed(std::string_view name, std::int64_t version, const Attributes& attributes,
                                       const Values& operands, bool training) {
  std::optional<std::size_t> place;
  if (name == "RandomUniform" || name == "RandomNormal") place = 0;
  if (name == "RandomUniformLike" || name == "RandomNormalLike" || name == "Bernoulli" || name == "Multinomial") {
    place = 1;
  }
  if (name == "ai.graphcore::ShapedDropout" && training) place = 1;
  if (name == "Dropout" && mayDrop(version, attributes, operands, training)) place = dropoutSeed;
  return place && operands.size() <= *place ? place : std::nullopt;
}

void addRandom(OpTable& table) {
  defineDistribution(table, "RandomUniform", "low high", uniform);
  defineDistribution(table, "RandomNormal", "mean scale", normal);
  define(table, {"Bernoulli", 15, "input seed", "dtype seed"}, bernoulli);
  define(table, {"Multinomial", 7, "input seed", "dtype sample_size seed"}, multinomial);
  const std::string_view operands = "data ratio training_mode seed";
  define(table, {"Dropout", 6, operands, "is_test ratio"}, dropout);
  for (const std::int64_t since : {7, 10}) define(table, {"Dropout", since, operands, "ratio"}, dropout);
  define(table, {"Dropout", 12, operands, "seed"}, dropout);
}

}  // namespace tilestep::ops::onnx
