#include <numbers>

#include "ir/core/library_function.h"
#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// A function of one widened operand.
using Curve = Value (*)(Value x, const Attributes& attributes);

/// The library function that a curve with these attributes is. Its gradient's name ends in "_gradient".
using LibraryName = std::string (*)(const Attributes& attributes);

void defineCurve(OpTable& table, const Signature& signature, Curve value, Curve slope, LibraryName nameOf = nullptr) {
  const auto rounded = [nameOf](const CompositeCall& call, const char* suffix, const std::function<Value()>& emit) {
    return convert(nameOf != nullptr ? asLibraryFunction(call.builder, nameOf(call.attributes) + suffix, emit) : emit(),
                   call.input(0).dtype());
  };
  define(
      table, signature,
      [=](const CompositeCall& call) {
        const Value x = widen(call.input(0));
        return rounded(call, "", [&] { return value(x, call.attributes); });
      },
      [=](const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) -> Values {
        const Value x = widen(call.input(0)), g = widen(gradients[0]);
        return {rounded(call, "_gradient", [&] { return g * slope(x, call.attributes); })};
      });
}

Value expMinusOne(Value x) { return unary(OpKind::Expm1, x); }
Value step(Value condition, Value like) { return convert(condition, like.dtype()); }

Values reluGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  return {asLibraryFunction(call.builder, "relu_gradient", [&] { return select(outputs[0] > 0, gradients[0], 0); })};
}

Value leakyRelu(Value x, const Attributes& given) { return select(x < 0, x * given.real("alpha", 0.01F), x); }
Value leakyReluSlope(Value x, const Attributes& given) {
  return select(x > 0, fullLike(x, 1), given.real("alpha", 0.01F));
}

Value thresholdedRelu(Value x, const Attributes& given) { return select(x > given.real("alpha", 1), x, 0); }
Value thresholdedReluSlope(Value x, const Attributes& given) { return step(x > given.real("alpha", 1), x); }

Value exponentialLinear(Value x, double alpha) { return select(x > 0, x, alpha * expMinusOne(x)); }
Value exponentialLinearSlope(Value x, double alpha) { return select(x > 0, 1, alpha * exp(x)); }

Value elu(Value x, const Attributes& given) { return exponentialLinear(x, given.real("alpha", 1)); }
Value eluSlope(Value x, const Attributes& given) { return exponentialLinearSlope(x, given.real("alpha", 1)); }

constexpr double seluAlpha = 1.67326319217681884765625;
constexpr double seluGamma = 1.05070102214813232421875;

Value selu(Value x, const Attributes& given) {
  return given.real("gamma", seluGamma) * exponentialLinear(x, given.real("alpha", seluAlpha));
}
Value seluSlope(Value x, const Attributes& given) {
  return given.real("gamma", seluGamma) * exponentialLinearSlope(x, given.real("alpha", seluAlpha));
}

Value celu(Value x, const Attributes& given) {
  const double alpha = given.real("alpha", 1);
  return select(x > 0, x, alpha * expMinusOne(x / alpha));
}
Value celuSlope(Value x, const Attributes& given) { return select(x > 0, 1, exp(x / given.real("alpha", 1))); }

Value line(Value x, const Attributes& given) { return x * given.real("alpha", 0.2F) + given.real("beta", 0.5); }
Value hardSigmoid(Value x, const Attributes& given) { return clamp(line(x, given), 0, 1); }
Value hardSigmoidSlope(Value x, const Attributes& given) {
  const Value y = line(x, given);
  return step((y > 0) & (y < 1), x) * given.real("alpha", 0.2F);
}

Value hardSwish(Value x, const Attributes& /*given*/) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }
Value hardSwishSlope(Value x, const Attributes& /*given*/) { return select(x <= -3, 0, select(x < 3, x / 3 + 0.5, 1)); }

Value softplus(Value x, const Attributes& /*given*/) { return maximum(x, 0) + unary(OpKind::Log1p, exp(-abs(x))); }
Value softplusSlope(Value x, const Attributes& /*given*/) { return sigmoid(x); }

Value softsign(Value x, const Attributes& /*given*/) { return x / (1 + abs(x)); }
Value softsignSlope(Value x, const Attributes& /*given*/) {
  const Value denominator = 1 + abs(x);
  return 1 / (denominator * denominator);
}

Value mish(Value x, const Attributes& given) { return x * tanh(softplus(x, given)); }
Value mishSlope(Value x, const Attributes& given) {
  const Value gate = tanh(softplus(x, given));
  return gate + x * (1 - gate * gate) * sigmoid(x);
}

Value swish(Value x, const Attributes& given) { return x * sigmoid(x * given.real("alpha", 1)); }
Value swishSlope(Value x, const Attributes& given) {
  const Value scaled = x * given.real("alpha", 1);
  const Value gate = sigmoid(scaled);
  return gate * (1 + scaled * (1 - gate));
}

constexpr double geluCubic = 0.044715;
constexpr double sqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

bool approximates(const Attributes& given) {
  const std::string form = given.text("approximate", "none");
  if (form != "none" && form != "tanh") throw Error("approximate is '{}', but must be 'none' or 'tanh'", form);
  return form == "tanh";
}

/// The normal distribution function, or its approximation.
Value geluGate(Value x, const Attributes& given) {
  const Value odd = approximates(given) ? tanh(sqrtTwoOverPi * (x + geluCubic * (x * x * x)))
                                        : unary(OpKind::Erf, x * (1 / std::numbers::sqrt2));
  return 0.5 * (1 + odd);
}
Value gelu(Value x, const Attributes& given) { return x * geluGate(x, given); }
Value geluSlope(Value x, const Attributes& given) {
  const Value gate = geluGate(x, given);
  if (!approximates(given)) return gate + x * (exp(-0.5 * (x * x)) * (sqrtTwoOverPi / 2));
  // Where the square of x would overflow this is 0, so it is multiplied by x once at a time.
  const Value linear = gate * (1 - gate) * (2 * sqrtTwoOverPi) * x;
  return gate + linear + linear * x * x * (3 * geluCubic);
}

Value shrink(const CompositeCall& call) {
  const DType dtype = call.input(0).dtype();
  const Value x = convert(call.input(0), isFloat(dtype) ? accumulatorOf(dtype) : DType::Float64);
  const double limit = call.attributes.real("lambd", 0.5);
  const double bias = call.attributes.real("bias", 0);
  return convert(select(x < -limit, x + bias, select(x > limit, x - bias, 0)), dtype);
}

/// Before opset 7 a vector of slopes has one for each channel.
Value slopesOf(const CompositeCall& call) {
  const Value x = call.input(0);
  const Value slopes = call.input(1);
  return call.version() < 7 && slopes.rank() == 1 && x.rank() > 1 ? alongAxis(slopes, 1, x.rank()) : slopes;
}

Value parametricRelu(const CompositeCall& call) {
  const Value x = call.input(0);
  return select(x < 0, x * broadcastTo(slopesOf(call), x.shape()), x);
}

Values parametricReluGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value x = call.input(0);
  const Value slopes = slopesOf(call);
  const Value g = gradients[0];
  const Value sums = sumTo(widen(g) * widen(minimum(x, 0)), slopes.shape());
  return {select(x > 0, g, g * slopes), reshape(convert(sums, x.dtype()), call.input(1).shape())};
}

/// Before opset 13 the softmax family works on all the axes from `axis` on, as if they were one.
Ints softmaxAxes(const CompositeCall& call) {
  const std::int64_t rank = call.input(0).rank();
  if (call.version() >= 13) return {normalizeAxis(call.attributes.integer("axis", -1), rank)};
  const std::int64_t axis = call.attributes.integer("axis", 1);
  return axis == rank ? Ints{} : axesBetween(normalizeAxis(axis, rank), rank);
}

Value softmaxOf(const CompositeCall& call) {
  return convert(softmax(widen(call.input(0)), softmaxAxes(call)), call.input(0).dtype());
}

Values softmaxGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  const Value y = widen(outputs[0]);
  const Value g = widen(gradients[0]);
  return {convert(y * (g - reduceSum(g * y, softmaxAxes(call))), outputs[0].dtype())};
}

Value logSoftmaxOf(const CompositeCall& call) {
  return convert(logSoftmax(widen(call.input(0)), softmaxAxes(call)), call.input(0).dtype());
}

Values logSoftmaxGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  const Value g = widen(gradients[0]);
  return {convert(g - exp(widen(outputs[0])) * reduceSum(g, softmaxAxes(call)), outputs[0].dtype())};
}

Value hardmax(const CompositeCall& call) {
  const Value x = call.input(0);
  const Ints axes = softmaxAxes(call);
  if (axes.empty() || x.elements() == 0) return fullLike(x, 1);
  const Shape lines{product(part(x.shape(), 0, axes.front())), product(permuted(x.shape(), axes)),
                    product(part(x.shape(), axes.back() + 1))};
  const Value first = equal(positions(call.builder, lines, 1), argExtreme(OpKind::Max, reshape(x, lines), 1));
  return reshape(convert(first, x.dtype()), x.shape());
}

}  // namespace

void addActivations(OpTable& table) {
  define(table, {"Relu", 6, "X"}, [](const CompositeCall& call) { return maximum(call.input(0), 0); }, reluGradient);
  defineCurve(table, {"LeakyRelu", 6, "X", "alpha"}, leakyRelu, leakyReluSlope);
  defineCurve(table, {"ThresholdedRelu", 10, "X", "alpha"}, thresholdedRelu, thresholdedReluSlope);
  defineCurve(table, {"Elu", 6, "X", "alpha"}, elu, eluSlope);
  defineCurve(table, {"Selu", 6, "X", "alpha gamma"}, selu, seluSlope);
  defineCurve(table, {"Celu", 12, "X", "alpha"}, celu, celuSlope);
  defineCurve(table, {"HardSigmoid", 6, "X", "alpha beta"}, hardSigmoid, hardSigmoidSlope);
  defineCurve(table, {"HardSwish", 14, "X"}, hardSwish, hardSwishSlope);
  defineCurve(table, {"Softplus", 1, "X"}, softplus, softplusSlope);
  defineCurve(table, {"Softsign", 1, "X"}, softsign, softsignSlope);
  defineCurve(table, {"Mish", 18, "X"}, mish, mishSlope);
  defineCurve(table, {"Swish", 24, "X", "alpha"}, swish, swishSlope,
              [](const Attributes&) { return std::string("swish"); });
  defineCurve(table, {"Gelu", 20, "X", "approximate"}, gelu, geluSlope,
              [](const Attributes& given) { return std::string(approximates(given) ? "gelu" : "gelu_erf"); });
  define(table, {"Shrink", 9, "input", "bias lambd"}, shrink);
  for (const std::int64_t since : {6, 7}) {
    define(table, {"PRelu", since, "X slope"}, parametricRelu, parametricReluGradient);
  }
  for (const std::int64_t since : {1, 13}) {
    define(table, {"Softmax", since, "input", "axis"}, softmaxOf, softmaxGradient);
    define(table, {"LogSoftmax", since, "input", "axis"}, logSoftmaxOf, logSoftmaxGradient);
    define(table, {"Hardmax", since, "input", "axis"}, hardmax);
  }
}

}  // namespace tilestep::ops::onnx
