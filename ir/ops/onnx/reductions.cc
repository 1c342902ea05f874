#include <algorithm>
#include <limits>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// Reduces over `axes` and keeps them. The result may have a wider dtype.
using Reduction = Value (*)(Value x, const Ints& axes);

Value reduceWith(Reduction reduction, const CompositeCall& call, bool emptyMeansNone) {
  const Value x = call.input(0);
  Ints axes = normalizeAxes(listOf(call, "axes", 1).value_or(Ints{}), x.rank());
  if (axes.empty() && !emptyMeansNone) axes = range(x.rank());
  const Value reduced = convert(reduction(x, axes), x.dtype());
  if (call.attributes.flag("keepdims", true)) return reduced;
  Ints kept = range(x.rank());
  std::erase_if(kept, [&](std::int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return reshape(reduced, permuted(x.shape(), kept));
}

void defineReduction(OpTable& table, std::string_view name, Reduction reduction,
                     std::int64_t axesAreOperandSince = 18) {
  const auto expansion = [reduction](const CompositeCall& call) {
    return reduceWith(reduction, call, call.attributes.flag("noop_with_empty_axes"));
  };
  define(table, {name, 1, "data", "axes keepdims"}, expansion);
  define(table, {name, axesAreOperandSince, "data axes", "keepdims noop_with_empty_axes"}, expansion);

  // To PopART, only an absent list means all axes.
  const std::string inPopart = "popart::" + std::string(name);
  define(table, {inPopart, 1, "data", "axes keepdims"},
         [reduction](const CompositeCall& call) { return reduceWith(reduction, call, call.attributes.has("axes")); });
  define(table, {inPopart, axesAreOperandSince, "data axes", "keepdims noop_with_empty_axes"}, expansion);
}

Value asReal(Value x) { return isFloat(x.dtype()) ? widen(x) : convert(x, DType::Float64); }

/// A few large or small factors take a running product out of float32's range, and later ones may bring it back.
Value asFactors(Value x) { return isFloat(x.dtype()) ? convert(x, DType::Float64) : x; }

Value sum(Value x, const Ints& axes) {
  const double headroom = headroomFor(x.dtype(), product(permuted(x.shape(), axes)));
  return headroom == 1 ? reduceSum(x, axes) : reduceSum(widen(x) * headroom, axes) * (1 / headroom);
}
Value productOver(Value x, const Ints& axes) { return reduce(OpKind::Mul, asFactors(x), axes); }
Value largest(Value x, const Ints& axes) {
  return reduce(x.dtype() == DType::Bool ? OpKind::Or : OpKind::Max, x, axes);
}
Value smallest(Value x, const Ints& axes) {
  return reduce(x.dtype() == DType::Bool ? OpKind::And : OpKind::Min, x, axes);
}
Value mean(Value x, const Ints& axes) { return reduceMean(x, axes); }
Value sumOfMagnitudes(Value x, const Ints& axes) { return reduceSum(abs(x), axes); }
Value sumOfSquares(Value x, const Ints& axes) {
  const Value wide = widen(x);
  return reduceSum(wide * wide, axes);
}
Value euclideanNorm(Value x, const Ints& axes) {
  x = asReal(x);
  const Value unit = unitOf(x, axes);
  const Value squares = sumOfSquares(x * (1 / unit), axes);
  // The root's slope at 0 is infinite, and would make the gradient NaN.
  const Value zero = equal(squares, 0);
  return select(zero, 0, sqrt(select(zero, 1, squares))) * unit;
}
Value logOfSum(Value x, const Ints& axes) {
  x = asReal(x);
  // Only huge terms are scaled: near a sum of 1, the two logarithms would cancel.
  const Value unit = maximum(unitOf(x, axes) * 0x1p-64, 1);
  return log(reduceSum(x * (1 / unit), axes)) + log(unit);
}

Value logSumExp(Value x, const Ints& axes) {
  x = asReal(x);
  const Value peak = reduceMax(x, axes);
  // Subtracting an infinite peak would give NaN.
  const Value shift = select(abs(peak) < std::numeric_limits<double>::infinity(), peak, 0);
  return logOfPowers(x - shift, axes) + shift;
}

Value indexOfExtreme(OpKind combiner, const CompositeCall& call) {
  const std::int64_t axis = call.attributes.integer("axis", 0);
  const Value index =
      convert(argExtreme(combiner, call.input(0), axis, call.attributes.flag("select_last_index")), DType::Int64);
  return call.attributes.flag("keepdims", true) ? index : pick(index, axis, 0);
}

Value cumulate(OpKind combiner, const CompositeCall& call) {
  const std::int64_t axis = normalizeAxis(constantInteger(call, 1), call.input(0).rank());
  const Ints reversed = call.attributes.flag("reverse") ? Ints{axis} : Ints{};
  Value x = reverse(combiner == OpKind::Mul ? asFactors(call.input(0)) : widen(call.input(0)), reversed);
  if (call.attributes.flag("exclusive") && x.dim(axis) > 0) {
    Ints low(x.rank(), 0);
    Ints high(x.rank(), 0);
    low[axis] = 1;
    high[axis] = -1;
    x = pad(x, low, high, combiner == OpKind::Mul ? 1 : 0);
  }
  return convert(reverse(scan(combiner, x, axis), reversed), call.input(0).dtype());
}

/// log(exp(a) + exp(b)).
Value addLogarithms(Value a, Value b) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value high = select(a < b, b, a);
  const Value low = select(a < b, a, b);
  // Two equal infinities have no difference.
  return high + unary(OpKind::Log1p, exp(select(equal(a, b) & equal(abs(a), infinity), -infinity, low - high)));
}

/// No one shift suits all prefixes, so they are summed as logarithms, and double in length each round.
Value cumulativeLogSumExp(const CompositeCall& call) {
  Value x = widen(call.input(0));
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), x.rank());
  for (std::int64_t done = 1; done < x.dim(axis); done *= 2) {
    const std::int64_t rest = x.dim(axis) - done;
    x = concat(
        {sliceAxis(x, axis, 0, done), addLogarithms(sliceAxis(x, axis, 0, rest), sliceAxis(x, axis, done, rest))},
        axis);
  }
  return convert(x, call.input(0).dtype());
}

Values topK(const CompositeCall& call) {
  const Value x = call.input(0);
  const std::int64_t axis = call.attributes.integer("axis", -1);
  const std::int64_t k = call.version() < 10 ? call.attributes.integer("k") : constantInteger(call, 1);
  if (k < 0 || k > x.dim(axis)) throw Error("cannot take {} elements from axis {} of {}", k, axis, x.type());
  // The slices come straight after the sort, which tells the device that the rest need not be put in order.
  const Value lines = moveAxis(x, axis, -1);
  const Shape others = part(lines.shape(), 0, lines.rank() - 1);
  const Sorted sorted = sort(reshape(lines, {product(others), x.dim(axis)}), 1, call.attributes.flag("largest", true));
  const auto first = [&](Value rows) {
    return moveAxis(reshape(sliceAxis(rows, 1, 0, k), joined(others, {k})), -1, axis);
  };
  return {first(sorted.values), convert(first(sorted.positions), DType::Int64)};
}

Values topKGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  if (!gradients[0]) return {};
  const std::int64_t axis = call.attributes.integer("axis", -1);
  const Shape lines = moveAxis(call.input(0), axis, -1).shape();
  const std::int64_t rows = product(part(lines, 0, std::ssize(lines) - 1)), k = outputs[0].dim(axis);
  const Value positions = outputs.size() > 1 ? outputs[1] : topK(call)[1];
  const Value placed = scatter(call.builder.fill({gradients[0].dtype(), {rows, lines.back(), 1}}, 0),
                               reshape(moveAxis(positions, axis, -1), {rows, k}),
                               reshape(moveAxis(gradients[0], axis, -1), {rows, k, 1}));
  return {moveAxis(reshape(placed, lines), -1, axis)};
}

}  // namespace

void addReductions(OpTable& table) {
  defineReduction(table, "ReduceSum", sum, 13);
  defineReduction(table, "ReduceProd", productOver);
  defineReduction(table, "ReduceMax", largest);
  defineReduction(table, "ReduceMin", smallest);
  defineReduction(table, "ReduceMean", mean);
  defineReduction(table, "ReduceL1", sumOfMagnitudes);
  defineReduction(table, "ReduceL2", euclideanNorm);
  defineReduction(table, "ReduceSumSquare", sumOfSquares);
  defineReduction(table, "ReduceLogSum", logOfSum);
  defineReduction(table, "ReduceLogSumExp", logSumExp);
  define(table, {"ArgMax", 1, "data", "axis keepdims select_last_index"},
         [](const CompositeCall& call) { return indexOfExtreme(OpKind::Max, call); });
  define(table, {"ArgMin", 1, "data", "axis keepdims select_last_index"},
         [](const CompositeCall& call) { return indexOfExtreme(OpKind::Min, call); });
  define(table, {"CumSum", 11, "x axis", "exclusive reverse"},
         [](const CompositeCall& call) { return cumulate(OpKind::Add, call); });
  define(table, {"CumProd", 26, "x axis", "exclusive reverse"},
         [](const CompositeCall& call) { return cumulate(OpKind::Mul, call); });
  define(table, {"LogCumSumExp", 29, "X", "axis"}, cumulativeLogSumExp);
  define(table, {"TopK", 1, "X", "axis k"}, topK, topKGradient);
  define(table, {"TopK", 10, "X K", "axis largest sorted"}, topK, topKGradient);
}

}  // namespace tilestep::ops::onnx
