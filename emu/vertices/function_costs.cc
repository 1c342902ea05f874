// The figures are the estimates of PopLibs 3.4 for its own loops, unless they are marked as assumed.

#include "emu/vertices/function_costs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "emu/vertices/costs.h"

namespace tilestep::emu {
namespace {

using enum OpKind;

/// Tile cycles for one element with all workers busy, which is also a worker's issues for one element.
struct Rate {
  double half;
  double single;

  Rate operator+(Rate other) const { return {half + other.half, single + other.single}; }
  Rate operator*(double times) const { return {half * times, single * times}; }
};

/// One instruction on a vector that is already in registers.
constexpr Rate instruction{0.25, 0.5};
constexpr Rate add{0.75, 1.5}, reciprocal{3.75, 3}, squareRoot{5.75, 5}, inverseRoot{4.75, 4};
constexpr Rate exponential{1, 3}, logarithm{1, 6}, arcSine{106, 106};

/// A power that needs no logarithm. PopLibs knows 2, 1, 1/2 and their inverses; squaring for the rest is assumed.
std::optional<Rate> rateOfPower(double exponent) {
  constexpr double largest = 16;
  if (exponent == 0.5) return squareRoot;
  if (exponent == -0.5) return inverseRoot;
  if (exponent != std::trunc(exponent) || std::abs(exponent) > largest) return {};
  const auto bits = std::max(1U, static_cast<unsigned>(std::abs(exponent)));
  const int multiplications = static_cast<int>(std::bit_width(bits)) + std::popcount(bits) - 2;
  return (exponent < 0 ? reciprocal : instruction) + instruction * multiplications;
}

Rate rateOfReal(OpKind kind, std::optional<double> first, std::optional<double> second) {
  const bool hasConstant = first || second;
  switch (kind) {
    case Neg:
      return {0.5, 1};
    case Abs:
      return {1.25, 2.5};
    case Sign:
      return {2.25, 4.5};
    case Floor:
    case Ceil:
    case Round:
      return {1.5, 3};
    case Add:
    case Sub:
    case Mul:
      return hasConstant ? Rate{0.5, 1} : add;
    case Max:
    case Min:
      return hasConstant ? add : Rate{1, 1.5};
    case Equal:
    case Less:
    case LessEqual:
      return {2.25, 3.5};
    case Select:
      return {5, 5};
    case Div:
      return first == 1 ? reciprocal : second ? Rate{4, 3} : Rate{5.25, 5};
    case Rem:
      return {75, 67};
    case Pow:
      return (second ? rateOfPower(*second) : std::nullopt).value_or(Rate{325, 312});
    case Sqrt:
      return squareRoot;
    case Exp:
      return exponential;
    case Expm1:
      return {2.25, 8};
    case Log:
      return logarithm;
    case Log1p:
      return {5.5, 11};
    case Tanh:
      return {1, 6};
    case Sigmoid:
      return {1.5, 6};
    case Erf:
      return {13, 41};
    case Sin:
    case Cos:
      return {25, 2300};
    case Tan:
      return {5700, 5100};
    case Asin:
      return arcSine;
    case Atan2:
      return {145, 136};
    // PopLibs has no loops for the rest. They are assumed to be made of the functions above, by their definitions.
    case Acos:
      return arcSine + instruction;
    case Atan:
      return rateOfReal(Atan2, {}, {});
    case Sinh:
    case Cosh:
      return exponential * 2 + instruction * 3;
    case Asinh:
    case Acosh:
      return logarithm + squareRoot + instruction * 3;
    case Atanh:
      return logarithm + rateOfReal(Div, {}, {}) + instruction * 3;
    default:
      return add;
  }
}

/// For int32 and bool. Other widths are assumed to be alike.
double rateOfWhole(OpKind kind, DType dtype) {
  if (dtype == DType::Bool && (kind == And || kind == Or || kind == Xor)) return 1.25;
  switch (kind) {
    case Div:
    case Rem:
    case Pow:  // Assumed, like Rem.
      return 277;
    case Select:
      return 5;
    case RandomBits:  // The tile's generator gives uniform float32.
      return 2;
    default:
      return dtype == DType::Bool && kind == Not ? 21 : 7;
  }
}

double rateOfConversion(DType from, DType to) {
  const auto isBetween = [&](auto isOne, auto isOther) {
    return (isOne(from) && isOther(to)) || (isOne(to) && isOther(from));
  };
  const auto isHalf = [](DType dtype) { return dtype == DType::Float16; };
  const auto isSingle = [](DType dtype) { return dtype == DType::Float32; };
  if (isBetween(isHalf, isFloat8)) return 0.25;
  if (isBetween(isHalf, isSingle)) return 0.5;
  if (isBetween(isSingle, isFloat8)) return 0.75;  // Assumed to go by way of float16.
  if (isHalf(from) && isInteger(to) && bytesOf(to) == 1) return 4;
  return 2;
}

/// Whether all but one issue of the function's own loop goes on loads, stores and counting.
bool isOneInstruction(const ElementwiseFunction& function) {
  const OpKind kind = function.kind;
  if (kind == Convert) return isFloat(function.operandType) && isFloat(function.resultType);
  return kind <= Abs || (kind >= Floor && kind <= Mul) || kind == Max || kind == Min || kind >= And;
}

/// The vertices take 122 cycles if unary, 218 for exp, 131 with a scalar, 245 for a cast, and 167 or 185 if binary.
std::int64_t setUpOf(const ElementwiseFunction& function, bool hasConstant) {
  if (function.kind == Convert) return 39;
  if (function.kind == Exp) return 35;
  if (arityOf(function.kind) == 1) return 19;
  if (hasConstant) return 20;
  return function.operandType == DType::Float16 ? float16SetUpIssues : setUpIssues;
}

}  // namespace

FunctionCost costOf(const ElementwiseFunction& function, std::optional<double> first, std::optional<double> second) {
  constexpr std::int64_t loadAndStore = 2;
  const DType dtype = function.operandType;
  double rate = 0;
  if (function.kind == Convert) {
    rate = rateOfConversion(dtype, function.resultType);
  } else if (isFloat(dtype)) {
    const auto [half, single] = rateOfReal(function.kind, first, second);
    rate = dtype == DType::Float16 ? half : single;
  } else {
    rate = rateOfWhole(function.kind, dtype);
  }
  const auto alone = static_cast<std::int64_t>(std::ceil(rate * static_cast<double>(lanesOf(dtype))));
  const std::int64_t inRegisters = isOneInstruction(function) ? 1 : std::max<std::int64_t>(1, alone - loadAndStore);
  return {setUpOf(function, first || second), alone, inRegisters};
}

}  // namespace tilestep::emu
