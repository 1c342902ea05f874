// Elementwise operators, and the identities that mean something to the compiler.

#include "ir/core/print_format.h"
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
Value remainder(const CompositeCall& call) { return floorMod(call.input(0), call.input(1)); }

Value incrementMod(const CompositeCall& call) {
  const Value x = call.input(0);
  return convert((widenAny(x) + call.attributes.real("increment")) % call.attributes.real("modulus"), x.dtype());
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

Value identity(const CompositeCall& call) { return call.input(0); }

Values noGradient(const CompositeCall& /*call*/, const Values& /*outputs*/, const Values& /*gradients*/) {
  return {Value{}};
}

Value printed(const CompositeCall& call, Value x, const char* prefix) {
  Attributes attributes = call.attributes;
  attributes.set("title", prefix + attributes.text("title", ""));
  attributes.erase("print_self");
  attributes.erase("print_gradient");
  checkPrintFormat(attributes);
  call.builder.primitive(OpKind::Print, {x}, attributes);
  return x;
}

Value printTensor(const CompositeCall& call) {
  return call.attributes.flag("print_self", true) ? printed(call, call.input(0), "") : call.input(0);
}

Values printGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  if (!call.attributes.flag("print_gradient", true)) return gradients;
  return {printed(call, gradients[0], "Gradient___")};
}

}  // namespace

void addArithmetic(OpTable& table) {
  define(table, {"ai.graphcore::Expm1", 1, "x"}, unaryOp<OpKind::Expm1>);
  define(table, {"ai.graphcore::Log1p", 1, "x"}, unaryOp<OpKind::Log1p>);
  define(table, {"ai.graphcore::NearbyInt", 1, "x"}, unaryOp<OpKind::Round>);
  define(table, {"ai.graphcore::Round", 1, "x"}, roundAway);
  define(table, {"ai.graphcore::Atan2", 1, "y x"}, binaryOp<OpKind::Atan2>);
  define(table, {"ai.graphcore::Fmod", 1, "a b"}, binaryOp<OpKind::Rem>);
  define(table, {"ai.graphcore::Remainder", 1, "a b"}, remainder);
  define(table, {"ai.graphcore::IncrementMod", 1, "x", "increment modulus"}, incrementMod);
  define(table, {"ai.graphcore::Scale", 1, "x", "scale"}, scale);
  define(table, {"ai.graphcore::ScaledAdd", 1, "a b scale0 scale1", "scale0 scale1"}, scaledAdd);

  define(table, {"ai.graphcore::BitwiseNot", 1, "x"}, unaryOp<OpKind::Not>);
  define(table, {"ai.graphcore::BitwiseAnd", 1, "a b"}, binaryOp<OpKind::And>);
  define(table, {"ai.graphcore::BitwiseOr", 1, "a b"}, binaryOp<OpKind::Or>);
  define(table, {"ai.graphcore::BitwiseXor", 1, "a b"}, binaryOp<OpKind::Xor>);
  define(table, {"ai.graphcore::BitwiseXnor", 1, "a b"}, bitwiseXnor);

  define(table, {"ai.graphcore::Gelu", 1, "x"}, asOnnx("Gelu", 20, {{"approximate", std::string("tanh")}}));
  define(table, {"ai.graphcore::GeluErf", 1, "x"}, asOnnx("Gelu", 20));
  define(table, {"ai.graphcore::Swish", 1, "x"}, asOnnx("Swish", 24));

  define(table, {"ai.graphcore::Nop", 1, "x"}, identity);
  define(table, {"ai.graphcore::TensorRemap", 1, "x", "remap_type"}, identity);
  define(table, {"ai.graphcore::Detach", 1, "x", "pass_through_creation"}, identity, noGradient);
  define(table, {"ai.graphcore::PreventConstFolding", 1, "x"}, identity);
  define(table,
         {"ai.graphcore::PrintTensor", 1, "x",
          "title print_self print_gradient summariseThreshold edgeItems maxLineWidth digits floatFormat separator "
          "openBracket closeBracket"},
         printTensor, printGradient);
}

}  // namespace tilestep::ops::graphcore
