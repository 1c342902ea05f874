// Elementwise operators, and the identities that mean something to the compiler.

#include <cmath>
#include <numbers>

#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

template <OpKind Kind>
Value unaryOp(const CompositeCall& call) {
  return unary(Kind, call.input(0));
}

template <OpKind Kind>
Value binaryOp(const CompositeCall& call) {
  return binary(Kind, call.input(0), call.input(1));
}

Value bitwiseXnor(const CompositeCall& call) { return ~(call.input(0) ^ call.input(1)); }

/// Integers are scaled as float32, so that a factor such as 0.5 keeps its meaning.
Value asReal(Value x) { return isFloat(x.dtype()) ? widen(x) : convert(x, DType::Float32); }

Value scale(const CompositeCall& call) {
  const Value x = call.input(0);
  return convert(asReal(x) * call.attributes.real("scale"), x.dtype());
}

Value scaledAdd(const CompositeCall& call) {
  const auto term = [&](std::int64_t index, const char* attribute) {
    const Value x = asReal(call.input(index));
    if (call.has(index + 2)) return x * convert(call.input(index + 2), x.dtype());
    return x * call.attributes.real(attribute, 1);
  };
  const Value first = term(0, "scale0");
  return convert(first + convert(term(1, "scale1"), first.dtype()), call.input(0).dtype());
}

/// Has the sign of the divisor.
Value remainder(const CompositeCall& call) {
  const Value divisor = call.input(1);
  const Value truncated = call.input(0) % divisor;
  const Value negative = truncated < 0.0;
  const Value signsDiffer = negative ^ (divisor < 0.0);
  const Value inexact = ~equal(truncated, 0.0);
  return select(signsDiffer & inexact, truncated + divisor, truncated);
}

Value incrementMod(const CompositeCall& call) {
  return (call.input(0) + call.attributes.real("increment")) % call.attributes.real("modulus");
}

/// Halves go away from zero, unlike ONNX's Round.
Value roundAway(const CompositeCall& call) {
  const Value x = call.input(0);
  const Value magnitude = abs(x);
  const Value whole = floor(magnitude);
  const Value roundsUp = magnitude - whole >= 0.5;
  const Value rounded = select(roundsUp, whole + 1.0, whole);
  return rounded * sign(x);
}

/// An activation x * gate(x). Its gradient needs only x.
struct Gated {
  Value (*gate)(Value x);
  Value (*gateSlope)(Value x, Value gate);
};

void defineGated(OpTable& table, const char* name, Gated activation) {
  define(
      table, name, {},
      [activation](const CompositeCall& call) {
        const Value x = widen(call.input(0));
        return Values{convert(x * activation.gate(x), call.input(0).dtype())};
      },
      [activation](const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
        const Value x = widen(call.input(0));
        const Value gate = activation.gate(x);
        const Value slope = gate + x * activation.gateSlope(x, gate);
        return Values{convert(widen(gradients[0]) * slope, call.input(0).dtype())};
      });
}

// GELU's approximation (Hendrycks and Gimpel, 2016), with 0.5 * (1 + tanh(u)) written as sigmoid(2u).
constexpr double geluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double geluCubic = 0.044715 * geluLinear;

Value geluGate(Value x) { return sigmoid(x * (x * x * geluCubic + geluLinear)); }

Value sigmoidSlope(Value /*x*/, Value gate) { return gate * (1.0 - gate); }

Value geluGateSlope(Value x, Value gate) {
  const Value outer = sigmoidSlope(x, gate);
  return outer * (x * x * (3 * geluCubic) + geluLinear);
}

Value normalDistribution(Value x) { return (unary(OpKind::Erf, x / std::numbers::sqrt2) + 1.0) * 0.5; }

Value normalDensity(Value x, Value /*gate*/) {
  return exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

Value identity(const CompositeCall& call) { return call.input(0); }

Values noGradient(const CompositeCall& /*call*/, const Values& /*outputs*/, const Values& /*gradients*/) {
  return {Value{}};
}

Value printed(const CompositeCall& call, Value x, const char* prefix) {
  const std::string title = call.attributes.text("title", "");
  call.builder.primitive(OpKind::Print, {x}, {{"title", prefix + title}});
  return x;
}

Value printTensor(const CompositeCall& call) { return printed(call, call.input(0), ""); }

Values printGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  if (!call.attributes.flag("print_gradient", true)) return gradients;
  return {printed(call, gradients[0], "Gradient___")};
}

}  // namespace

void addArithmetic(OpTable& table) {
  defineOne(table, "Expm1", {}, unaryOp<OpKind::Expm1>);
  defineOne(table, "Log1p", {}, unaryOp<OpKind::Log1p>);
  defineOne(table, "NearbyInt", {}, unaryOp<OpKind::Round>);
  defineOne(table, "Round", {}, roundAway);
  defineOne(table, "Atan2", {}, binaryOp<OpKind::Atan2>);
  defineOne(table, "Fmod", {}, binaryOp<OpKind::Rem>);
  defineOne(table, "Remainder", {}, remainder);
  defineOne(table, "IncrementMod", {"increment", "modulus"}, incrementMod);
  defineOne(table, "Scale", {"scale"}, scale);
  defineOne(table, "ScaledAdd", {"scale0", "scale1"}, scaledAdd);

  defineOne(table, "BitwiseNot", {}, unaryOp<OpKind::Not>);
  defineOne(table, "BitwiseAnd", {}, binaryOp<OpKind::And>);
  defineOne(table, "BitwiseOr", {}, binaryOp<OpKind::Or>);
  defineOne(table, "BitwiseXor", {}, binaryOp<OpKind::Xor>);
  defineOne(table, "BitwiseXnor", {}, bitwiseXnor);

  defineGated(table, "Gelu", {geluGate, geluGateSlope});
  defineGated(table, "GeluErf", {normalDistribution, normalDensity});
  defineGated(table, "Swish", {sigmoid, sigmoidSlope});

  defineOne(table, "Nop", {}, identity);
  defineOne(table, "TensorRemap", {"remap_type"}, identity);
  defineOne(table, "Detach", {}, identity, noGradient);
  defineOne(table, "PrintTensor", {"title", "print_gradient"}, printTensor, printGradient);
}

}  // namespace tilestep::ops::graphcore
