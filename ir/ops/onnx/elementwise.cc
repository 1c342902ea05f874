#include <bit>
#include <functional>
#include <limits>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

using Binary = std::function<Value(Value, Value)>;

Binary primitive(OpKind kind) {
  return [kind](Value a, Value b) { return binary(kind, a, b); };
}

void defineUnary(OpTable& table, std::string_view name, std::int64_t since, OpKind kind) {
  define(table, {name, since, "X"}, [kind](const CompositeCall& call) { return unary(kind, call.input(0)); });
}

void defineBinary(OpTable& table, std::string_view name, std::int64_t since, Binary function) {
  define(table, {name, since, "A B"}, [function = std::move(function)](const CompositeCall& call) {
    return function(call.input(0), call.input(1));
  });
}

/// Before opset 7 only B broadcasts, and only on request: its axes line up with those of A from `axis` on.
void defineLegacyBinary(OpTable& table, std::string_view name, std::int64_t since, Binary function) {
  define(table, {name, since, "A B", "axis broadcast"}, [function = std::move(function)](const CompositeCall& call) {
    const Value a = call.input(0);
    Value b = call.input(1);
    if (!call.attributes.flag("broadcast")) {
      expectShape("without `broadcast`, B", b, a.shape());
    } else if (call.attributes.has("axis") && b.elements() != 1) {
      Shape shape = b.shape();
      shape.resize(std::max(b.rank(), a.rank() - normalizeAxis(call.attributes.integer("axis"), a.rank())), 1);
      b = reshape(b, shape);
    }
    return function(a, broadcastTo(b, a.shape()));
  });
}

void defineInBothStyles(OpTable& table, std::string_view name, std::int64_t since, const Binary& function) {
  defineLegacyBinary(table, name, since, function);
  defineBinary(table, name, 7, function);
}

Value combineAll(OpKind kind, const CompositeCall& call,
                 const std::function<Value(Value)>& prepared = std::identity{}) {
  const DType dtype = call.input(0).dtype();
  Value result;
  for (const Value x : call.inputs()) {
    if (x.dtype() != dtype) throw Error("operands must have one dtype, but are {} and {}", dtype, x.dtype());
    result = result ? binary(kind, result, prepared(x)) : prepared(x);
  }
  return result;
}

/// The sum of the operands, over `divisor`.
Value sumOver(const CompositeCall& call, double divisor) {
  const DType dtype = call.input(0).dtype();
  if (divisor == 1 && (call.inputCount() <= 2 || accumulatorOf(dtype) == dtype)) return combineAll(OpKind::Add, call);
  const auto scaledOnTheWay = [&](double scale) {
    const Value sum = combineAll(OpKind::Add, call, [&](Value x) { return scaledBy(widenAny(x), scale); });
    return divisor * scale == 1 ? sum : sum / (divisor * scale);
  };
  const Value plain = scaledOnTheWay(1);
  if (!isFloat(dtype) || dtype == DType::Float16) return convert(plain, dtype);
  // Scaling down would lose the smallest terms, so it serves only where the plain sum overflows.
  const auto room = static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(call.inputCount())));
  return convert(select(abs(plain) < infinity, plain, scaledOnTheWay(1 / room)), dtype);
}

/// The result has the base's dtype, whatever the exponent's.
Value raise(Value base, Value exponent) {
  if (base.dtype() == exponent.dtype()) return power(base, exponent);
  DType common = DType::Float64;
  if (isFloat(base.dtype()) && exponent.dtype() != DType::Float64) common = accumulatorOf(base.dtype());
  if (isInteger(base.dtype()) && isInteger(exponent.dtype())) common = DType::Int64;
  return convert(power(convert(base, common), convert(exponent, common)), base.dtype());
}

/// Exporters write the squares and cubes of norms and GELU as Pow, which is far dearer than multiplying.
Value raiseCheaply(const CompositeCall& call) {
  const Value base = call.input(0);
  const Value exponent = call.input(1);
  if (exponent.elements() != 1 || exponent.rank() > base.rank()) return raise(base, exponent);
  const auto known = call.tryConstant(1);
  if (!known) return raise(base, exponent);
  if (known->item() == 2) return base * base;
  if (known->item() != 3) return raise(base, call.builder.constant(*known));
  const Value wide = widen(base);
  return convert(wide * wide * wide, base.dtype());
}

Value modulo(const CompositeCall& call) {
  return call.attributes.flag("fmod") ? call.input(0) % call.input(1) : floorMod(call.input(0), call.input(1));
}

Value bitShift(const CompositeCall& call) {
  if (!call.attributes.has("direction")) throw Error("it needs a direction, 'LEFT' or 'RIGHT'");
  const bool left = choice(call, "direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary(left ? OpKind::ShiftLeft : OpKind::ShiftRight, call.input(0), call.input(1));
}

Value comparable(Value x) { return isNarrow(x.dtype()) ? convert(x, DType::Float32) : x; }

Value isInfinite(const CompositeCall& call) {
  const Value x = comparable(call.input(0));
  Value found = call.builder.fill({DType::Bool, x.shape()}, 0);
  if (!isFloat(x.dtype())) return found;
  if (call.attributes.flag("detect_positive", true)) found = found | equal(x, infinity);
  if (call.attributes.flag("detect_negative", true)) found = found | equal(x, -infinity);
  return found;
}

Value clipByAttributes(const CompositeCall& call) {
  const double most = std::numeric_limits<float>::max();
  return clamp(call.input(0), call.attributes.real("min", -most), call.attributes.real("max", most));
}

Value clipped(const CompositeCall& call, const std::function<Value(Value)>& asBound) {
  Value x = call.input(0);
  if (call.has(1)) x = maximum(x, asBound(reshape(call.input(1), {})));
  if (call.has(2)) x = minimum(x, asBound(reshape(call.input(2), {})));
  return x;
}

Value clipByOperands(const CompositeCall& call) { return clipped(call, std::identity{}); }

/// PopART takes float32 bounds for float16 data.
Value clipInPopart(const CompositeCall& call) {
  const bool isHalf = call.input(0).dtype() == DType::Float16;
  return clipped(call, [&](Value bound) {
    return isHalf && bound.dtype() == DType::Float32 ? convert(bound, DType::Float16) : bound;
  });
}

/// PopART scales float16 by a single float32.
Value multiplyInPopart(Value a, Value b) {
  const auto scales = [](Value factor, Value x) {
    return x.dtype() == DType::Float16 && factor.dtype() == DType::Float32 && factor.elements() == 1;
  };
  return scales(a, b) || scales(b, a) ? convert(widen(a) * widen(b), DType::Float16) : a * b;
}

Value mean(const CompositeCall& call) { return sumOver(call, call.inputCount()); }

Value meanOfEqualShapes(const CompositeCall& call) {
  for (const Value x : call.inputs()) {
    if (x.shape() == call.input(0).shape()) continue;
    throw Error("Inputs to Mean do not all the same type & shape: {} and {}. It broadcasts from opset 8 on",
                call.input(0).type(), x.type());
  }
  return mean(call);
}

void addUnary(OpTable& table) {
  defineUnary(table, "Abs", 6, OpKind::Abs);
  defineUnary(table, "Acos", 7, OpKind::Acos);
  defineUnary(table, "Acosh", 9, OpKind::Acosh);
  defineUnary(table, "Asin", 7, OpKind::Asin);
  defineUnary(table, "Asinh", 9, OpKind::Asinh);
  defineUnary(table, "Atan", 7, OpKind::Atan);
  defineUnary(table, "Atanh", 9, OpKind::Atanh);
  defineUnary(table, "BitwiseNot", 18, OpKind::Not);
  defineUnary(table, "Ceil", 6, OpKind::Ceil);
  defineUnary(table, "Cos", 7, OpKind::Cos);
  defineUnary(table, "Cosh", 9, OpKind::Cosh);
  defineUnary(table, "Erf", 9, OpKind::Erf);
  defineUnary(table, "Exp", 6, OpKind::Exp);
  defineUnary(table, "Expm1", 29, OpKind::Expm1);
  defineUnary(table, "Floor", 6, OpKind::Floor);
  defineUnary(table, "Log", 6, OpKind::Log);
  defineUnary(table, "Log1p", 29, OpKind::Log1p);
  defineUnary(table, "Neg", 6, OpKind::Neg);
  defineUnary(table, "Not", 1, OpKind::Not);
  defineUnary(table, "Round", 11, OpKind::Round);
  defineUnary(table, "Sigmoid", 6, OpKind::Sigmoid);
  defineUnary(table, "Sign", 9, OpKind::Sign);
  defineUnary(table, "Sin", 7, OpKind::Sin);
  defineUnary(table, "Sinh", 9, OpKind::Sinh);
  defineUnary(table, "Sqrt", 6, OpKind::Sqrt);
  defineUnary(table, "Tan", 7, OpKind::Tan);
  defineUnary(table, "Tanh", 6, OpKind::Tanh);
  define(table, {"Reciprocal", 6, "X"}, [](const CompositeCall& call) { return 1 / call.input(0); });
  define(table, {"IsNaN", 9, "X"}, [](const CompositeCall& call) {
    const Value x = comparable(call.input(0));
    return equal(x, x) ^ 1;  // The library's loop for Not, which would come last, is many times slower.
  });
  define(table, {"IsInf", 10, "X", "detect_negative detect_positive"}, isInfinite);
  define(table, {"Clip", 6, "input", "min max"}, clipByAttributes);
  define(table, {"Clip", 11, "input min max"}, clipByOperands);
  define(table, {"popart::Clip", 11, "input min max"}, clipInPopart);
}

void addBinary(OpTable& table) {
  defineInBothStyles(table, "Add", 6, primitive(OpKind::Add));
  defineInBothStyles(table, "Sub", 6, primitive(OpKind::Sub));
  defineInBothStyles(table, "Mul", 6, primitive(OpKind::Mul));
  defineInBothStyles(table, "popart::Mul", 6, multiplyInPopart);
  defineInBothStyles(table, "Div", 6, primitive(OpKind::Div));
  defineInBothStyles(table, "And", 1, primitive(OpKind::And));
  defineInBothStyles(table, "Or", 1, primitive(OpKind::Or));
  defineInBothStyles(table, "Xor", 1, primitive(OpKind::Xor));
  defineInBothStyles(table, "Equal", 1, primitive(OpKind::Equal));
  defineInBothStyles(table, "Less", 1, primitive(OpKind::Less));
  defineInBothStyles(table, "Greater", 1, [](Value a, Value b) { return a > b; });
  defineBinary(table, "LessOrEqual", 12, primitive(OpKind::LessEqual));
  defineBinary(table, "GreaterOrEqual", 12, [](Value a, Value b) { return a >= b; });
  defineBinary(table, "BitwiseAnd", 18, primitive(OpKind::And));
  defineBinary(table, "BitwiseOr", 18, primitive(OpKind::Or));
  defineBinary(table, "BitwiseXor", 18, primitive(OpKind::Xor));
  defineLegacyBinary(table, "Pow", 1, raise);
  define(table, {"Pow", 7, "X Y"}, raiseCheaply);
  define(table, {"Mod", 10, "A B", "fmod"}, modulo);
  define(table, {"BitShift", 11, "X Y", "direction"}, bitShift);
}

}  // namespace

void addElementwise(OpTable& table) {
  addUnary(table);
  addBinary(table);
  define(table, {"Max", 6, "..."}, [](const CompositeCall& call) { return combineAll(OpKind::Max, call); });
  define(table, {"Min", 6, "..."}, [](const CompositeCall& call) { return combineAll(OpKind::Min, call); });
  define(table, {"Sum", 6, "..."}, [](const CompositeCall& call) { return sumOver(call, 1); });
  define(table, {"Mean", 6, "..."}, mean);
  define(table, {"popart::Mean", 6, "..."}, meanOfEqualShapes);
  define(table, {"popart::Mean", 8, "..."}, mean);
  define(table, {"Where", 9, "condition X Y"},
         [](const CompositeCall& call) { return select(call.input(0), call.input(1), call.input(2)); });
}

}  // namespace tilestep::ops::onnx
