#include <set>

#include "bindings/cpp/check/slack_rules.h"
#include "interp/kernels.h"

namespace tilestep {
namespace {

using enum OpKind;

/// The slack of a bool that could be either.
constexpr double undecided = 1 / margin;

bool isAmong(OpKind kind, std::initializer_list<OpKind> kinds) { return std::ranges::count(kinds, kind) > 0; }

/// IEEE 754 fixes the results of all others, to the last bit.
bool isLibraryFunction(OpKind kind) {
  return (kind >= Exp && kind <= Sigmoid && kind != Sqrt) || kind == Pow || kind == Atan2;
}

bool rounds(const Application& call) {
  const DType dtype = call.type.dtype, from = call.dtypeOf(0);
  if (!isArithmeticFloat(dtype)) return false;
  if (call.op.kind == Convert) {
    const bool widens = isFloat(from) ? bytesOf(from) < bytesOf(dtype) || from == dtype : from == DType::Bool;
    return !widens;
  }
  return isLibraryFunction(call.op.kind) || isAmong(call.op.kind, {Add, Sub, Mul, Div, Sqrt});
}

/// Runs the op on each operand's two ends in turn. That finds its slope, and also any step that lies in reach.
Tensor byTrial(const Application& call, const std::vector<std::optional<Tensor>>& slacks) {
  const bool keepsItsType = call.op.kind == Less || call.op.kind == LessEqual ||
                            (call.op.kind == Convert && !isArithmeticFloat(call.type.dtype));
  const TensorType type{keepsItsType ? call.type.dtype : DType::Float64, call.type.shape};
  std::vector<Tensor> operands;
  for (std::size_t i = 0; i < slacks.size(); ++i) operands.push_back(call.real(i));
  const Tensor centre = interp::compute(call.op, operands, type)[0].converted(DType::Float64);

  std::optional<Tensor> total;
  for (std::size_t i = 0; i < slacks.size(); ++i) {
    if (!slacks[i]) continue;
    const auto towards = [&](double direction) {
      std::vector<Tensor> moved = operands;
      moved[i] = shifted(operands[i], *slacks[i], direction);
      return interp::compute(call.op, moved, type)[0];
    };
    total = combined(total, slackBetween(centre, towards(-1), towards(1)));
  }
  if (isFloat(call.type.dtype)) return *total;
  return mapped([](double slack) { return std::ceil(margin * slack) / margin; }, *total);
}

/// Numbers that are equal to the last bit come from one source, as a row's maximum and its largest element do. They
/// stay equal, unless another number is near enough to take the place of one.
Tensor equalitySlack(const Application& call) {
  const Tensor lhs = call.real(0), rhs = call.real(1), slack = combined(call.slack(0), call.slack(1));
  const auto isNear = [](double a, double b, double either) { return a != b && std::abs(a - b) <= margin * either; };
  std::set<double> matched, contested;
  for (std::int64_t i = 0; i < lhs.elements(); ++i) {
    const double a = lhs.as<double>()[i], b = rhs.as<double>()[i];
    if (isNear(a, b, slack.as<double>()[i])) contested.insert({a, b});
    if (a == b && slack.as<double>()[i] > 0 && !matched.insert(a).second) contested.insert(a);
  }
  const auto decide = [&](double a, double b, double either) {
    return isNear(a, b, either) || (a == b && either > 0 && contested.contains(a)) ? undecided : 0;
  };
  return mapped(decide, lhs, rhs, slack);
}

Tensor selectionSlack(const Application& call) {
  const auto select = [](double condition, double doubt, double a, double aSlack, double b, double bSlack) {
    if (doubt == 0) return condition != 0 ? aSlack : bSlack;
    return (a == b ? 0 : std::abs(a - b) / margin) + std::max(aSlack, bSlack);
  };
  return mapped(select, call.real(0), call.slack(0), call.real(1), call.slack(1), call.real(2), call.slack(2));
}

/// Bits have no slope: any doubt about an operand is doubt about the whole result.
Tensor bitwiseSlack(const Application& call) {
  if (call.type.dtype == DType::Bool && (call.op.kind == And || call.op.kind == Or)) {
    const double decisive = call.op.kind == Or ? 1 : 0;
    const auto join = [decisive](double a, double aDoubt, double b, double bDoubt) {
      return (a == decisive && aDoubt == 0) || (b == decisive && bDoubt == 0) ? 0 : std::max(aDoubt, bDoubt);
    };
    return mapped(join, call.real(0), call.slack(0), call.real(1), call.slack(1));
  }
  std::optional<Tensor> doubt;
  for (std::size_t i = 0; i < call.operands.size(); ++i) doubt = combined(doubt, call.slack(i));
  const double whole = call.type.dtype == DType::Bool ? undecided : unbounded;
  return mapped([whole](double slack) { return slack > 0 ? whole : 0; }, *doubt);
}

std::optional<Tensor> inheritedSlack(const Application& call) {
  const OpKind kind = call.op.kind;
  std::vector<std::optional<Tensor>> slacks;
  for (const Estimate& operand : call.operands) slacks.push_back(operand.slack);
  if (call.leeway.isForeign && isLibraryFunction(kind) && isFloat(call.type.dtype)) {
    // Reducing an argument to a small range rounds it.
    Estimate argument = call.operands.back();
    addRounding(argument, accumulatorOf(call.type.dtype));
    slacks.back() = argument.slack;
  } else if (call.hasExactOperands()) {
    return std::nullopt;
  }

  // Inside an op, these pick the cell in which to interpolate, and the result is continuous from cell to cell.
  if ((kind == Floor || kind == Ceil) && call.isStep()) return std::nullopt;
  if (kind == Convert && isInteger(call.type.dtype) && isFloat(call.dtypeOf(0)) && call.isFromStep(0)) {
    // An op converts only numbers that it has made whole, so less than one is no doubt at all.
    return mapped([](double slack) { return std::round(margin * slack) / margin; }, *slacks[0]);
  }
  if (kind == Neg || kind == Abs || (kind == Convert && isArithmeticFloat(call.type.dtype))) return slacks[0];
  if (kind == Add || kind == Sub) return slacks[1] ? combined(slacks[0], *slacks[1]) : slacks[0];
  if (kind == Mul) {
    const auto product = [](double a, double aSlack, double b, double bSlack) {
      return combined(std::abs(b) * aSlack, (std::abs(a) + margin * aSlack) * bSlack);
    };
    return mapped(product, call.real(0), call.slack(0), call.real(1), call.slack(1));
  }
  if (kind == Equal) return call.op.inputs[0] == call.op.inputs[1] ? std::nullopt : std::optional(equalitySlack(call));
  if (kind == Select) return selectionSlack(call);
  if (isAmong(kind, {Not, And, Or, Xor, ShiftLeft, ShiftRight, RandomBits})) return bitwiseSlack(call);
  return byTrial(call, slacks);
}

/// What the usual formulas add that cancel terms larger than their result.
std::optional<Tensor> cancellationSlack(const Application& call) {
  const OpKind kind = call.op.kind;
  const double ofTheOp = call.roundoffOf(coarser(call.type.dtype, call.working));
  if (kind == Add && call.isStep()) {  // A longer sum may take its terms in any order.
    const auto largerTerm = [ofTheOp](double a, double b) { return ofTheOp * std::max(std::abs(a), std::abs(b)); };
    return mapped(largerTerm, call.real(0), call.real(1));
  }
  // An op's formula may spell out exp(x) - 1 or log(1 + x). Libraries do so for these others, in float32 at least.
  const bool isSpeltOut = kind == Expm1 || kind == Log1p;
  if (!isSpeltOut && !isAmong(kind, {Sinh, Tanh, Asinh, Atanh, Erf, Sigmoid})) return std::nullopt;
  const double ofOne = isSpeltOut ? ofTheOp : call.roundoffOf(accumulatorOf(call.type.dtype));
  return Tensor::scalar(DType::Float64, ofOne).broadcastTo(call.type.shape);
}

}  // namespace

std::optional<Tensor> elementwiseSlack(const Application& call) {
  std::optional<Tensor> slack = inheritedSlack(call);
  if (!rounds(call)) return slack;
  const bool isLibrary = isLibraryFunction(call.op.kind);
  const bool isRandom = call.leeway.stochasticRounding && call.type.dtype == DType::Float16;
  if (call.leeway.isForeign) {
    if (const std::optional<Tensor> more = cancellationSlack(call)) slack = combined(slack, *more);
  } else if (!slack && !isLibrary && !isRandom) {
    return std::nullopt;
  }
  return call.rounded(slack, isLibrary ? 2 : 1);
}

std::optional<Tensor> termsOf(const Application& call) {
  const std::vector<Estimate>& operands = call.operands;
  if (!isArithmeticFloat(call.type.dtype)) return std::nullopt;
  if (call.op.kind == Sub) {
    return mapped([](double a, double b) { return std::abs(a) + std::abs(b); }, call.real(0), call.real(1));
  }
  if (call.op.kind != Mul || (!operands[0].terms && !operands[1].terms)) return std::nullopt;
  const auto factor = [&](std::size_t i) { return operands[i].terms ? *operands[i].terms : call.real(i); };
  return mapped([](double a, double b) { return std::abs(a * b); }, factor(0), factor(1));
}

}  // namespace tilestep
