#include "ir/passes/training/gradient_rules.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <numbers>

#include "ir/base/error.h"
#include "ir/core/custom_op.h"
#include "ir/core/emit.h"
#include "ir/passes/training/pool_gradient.h"

namespace tilestep::passes {
namespace {

/// The root of the sum of two squares, neither of which has to be in range.
Value hypotenuse(Value a, Value b) {
  const Value longer = maximum(abs(a), abs(b));
  const Value first = a / longer, second = b / longer;
  return longer * sqrt(first * first + second * second);
}

/// `y` is f(`x`), and `g` is its gradient.
Value unaryGradient(OpKind kind, Value x, Value y, Value g) {
  switch (kind) {
    case OpKind::Neg:
      return -g;
    case OpKind::Abs:
      return g * sign(x);
    case OpKind::Exp:
      return g * y;
    case OpKind::Expm1:
      return g * exp(x);
    case OpKind::Log:
      return g / x;
    case OpKind::Log1p:
      return g / (x + 1);
    case OpKind::Sqrt:
      return g / (y * 2);
    case OpKind::Sin:
      return g * unary(OpKind::Cos, x);
    case OpKind::Cos:
      return -(g * unary(OpKind::Sin, x));
    case OpKind::Tan:
      return g * (y * y + 1);
    case OpKind::Asin:
      return g / sqrt(1 - x * x);
    case OpKind::Acos:
      return -(g / sqrt(1 - x * x));
    case OpKind::Atan:
      return g / (x * x + 1);
    case OpKind::Sinh:
      return g * unary(OpKind::Cosh, x);
    case OpKind::Cosh:
      return g * unary(OpKind::Sinh, x);
    case OpKind::Tanh:
      return g * (1 - y * y);
    case OpKind::Asinh:
      return g / hypotenuse(x, fullLike(x, 1));
    case OpKind::Acosh:
      return g / (sqrt(x - 1) * sqrt(x + 1));
    case OpKind::Atanh:
      return g / (1 - x * x);
    case OpKind::Erf:
      return g * (exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi));
    case OpKind::Sigmoid:
      return g * (y * (1 - y));
    case OpKind::Convert:
      return convert(g, x.dtype());
    case OpKind::Sign:
    case OpKind::Floor:
    case OpKind::Ceil:
    case OpKind::Round:
      return fullLike(x, 0);
    default:
      throw Error("{} has no gradient", nameOf(kind));
  }
}

Values choiceGradients(Value takesFirst, Value g) { return {select(takesFirst, g, 0), select(takesFirst, 0, g)}; }

Values binaryGradients(OpKind kind, Value a, Value b, Value y, Value g) {
  switch (kind) {
    case OpKind::Add:
      return {g, g};
    case OpKind::Sub:
      return {g, -g};
    case OpKind::Mul:
      return {g * b, g * a};
    case OpKind::Div: {
      const Value share = g / b;
      return {share, -(share * y)};
    }
    case OpKind::Rem:
      return {g, g * unary(OpKind::Round, (y - a) / b)};
    case OpKind::Pow:  // The selects give the limits where the formulas would give 0 * infinity.
      return {select(equal(b, 0), 0, g * (b * power(a, b - 1))), select(equal(a, 0), 0, g * (y * log(a)))};
    case OpKind::Max:  // A tie goes to the second operand, so that max(x, 0) is flat at 0, as ReLU is.
      return choiceGradients(a > b, g);
    case OpKind::Min:
      return choiceGradients(a < b, g);
    case OpKind::Atan2: {
      const Value radius = hypotenuse(a, b);
      return {g * (b / radius) / radius, -(g * (a / radius) / radius)};
    }
    default:
      throw Error("{} has no gradient", nameOf(kind));
  }
}

/// Puts `g` where a slice of a tensor of `shape` took its elements from, among zeros.
Value unslice(Value g, const Shape& shape, const Ints& starts, const Ints& steps) {
  if (g.elements() == 0) return g.builder().fill({g.dtype(), shape}, 0);
  Ints low, high, interior, reversed;
  for (std::int64_t axis = 0; axis < g.rank(); ++axis) {
    const std::int64_t stride = std::abs(steps[axis]);
    const std::int64_t reach = (g.dim(axis) - 1) * stride;
    if (steps[axis] < 0) reversed.push_back(axis);
    low.push_back(steps[axis] < 0 ? starts[axis] - reach : starts[axis]);
    high.push_back(shape[axis] - low.back() - reach - 1);
    interior.push_back(g.dim(axis) > 1 ? stride - 1 : 0);
  }
  return pad(reverse(g, reversed), low, high, 0, interior);
}

Value padGradient(const Attributes& attributes, Value x, Value g) {
  if (x.elements() == 0) return fullLike(x, 0);
  Ints steps = attributes.ints("interior");
  for (std::int64_t& step : steps) ++step;
  return slice(g, attributes.ints("low"), x.shape(), steps);
}

Values concatGradients(const Values& parts, std::int64_t axis, Value g) {
  Values gradients;
  std::int64_t start = 0;
  for (const Value part : parts) {
    gradients.push_back(sliceAxis(g, axis, start, part.dim(axis)));
    start += part.dim(axis);
  }
  return gradients;
}

/// `x` with its first two axes seen as `split`, which is then permuted by `order` and merged again into `merged`.
Value regroup(Value x, Shape split, Ints order, Shape merged) {
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    order.push_back(std::ssize(split));
    split.push_back(x.dim(axis));
    merged.push_back(x.dim(axis));
  }
  return reshape(transpose(reshape(x, split), order), merged);
}

/// Both gradients are convolutions: of the spread-out `g` with the flipped kernel, and of the input with `g`.
Values convGradients(const Attributes& attributes, Value x, Value kernel, Value g, const Epilogue& epilogue) {
  const Ints& strides = attributes.ints("strides");
  const Ints& dilations = attributes.ints("dilations");
  const std::int64_t groups = attributes.integer("groups");
  const std::int64_t batch = x.dim(0), inputs = kernel.dim(1), outputs = kernel.dim(0) / groups;
  if (x.elements() == 0 || g.elements() == 0) return {fullLike(x, 0), fullLike(kernel, 0)};

  Ints low{0, 0}, high{0, 0}, interior{0, 0}, used{batch, x.dim(1)}, spatialAxes;
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    const std::int64_t spread = (g.dim(axis) - 1) * strides[axis - 2] + 1;
    low.push_back((kernel.dim(axis) - 1) * dilations[axis - 2]);
    high.push_back(x.dim(axis) - spread);
    interior.push_back(strides[axis - 2] - 1);
    used.push_back(spread + low.back());
    spatialAxes.push_back(axis);
  }
  const Value flipped =
      reverse(regroup(kernel, {groups, outputs, inputs}, {0, 2, 1}, {x.dim(1), outputs}), spatialAxes);
  const Value dx = conv(pad(g, low, high, 0, interior), flipped, Ints(strides.size(), 1), dilations, groups, epilogue);

  const Value images =
      regroup(slice(x, Ints(x.rank(), 0), used), {batch, groups, inputs}, {2, 1, 0}, {inputs, groups * batch});
  const Ints& kernelStrides = dilations;
  const Ints& kernelDilations = strides;
  return {dx, moveAxis(conv(images, moveAxis(g, 0, 1), kernelStrides, kernelDilations, groups, epilogue), 0, 1)};
}

/// Those of a serialised product are cut along the same axis, which each of them has in another place.
Values dotGradients(Value lhs, Value rhs, Value g, const Epilogue& epilogue) {
  using enum Serialization::Axis;
  std::optional<Serialization>& how = g.builder().context.annotations.serialization;
  const std::optional<Serialization> forward = how;
  if (how) how->axis = forward->axis == Rows ? Rows : forward->axis == Inner ? Columns : Inner;
  const Value ofLhs = dot(g, transpose(rhs, {0, 2, 1}), epilogue);
  if (how) how->axis = forward->axis == Rows ? Inner : forward->axis == Inner ? Rows : Columns;
  const Value ofRhs = dot(transpose(lhs, {0, 2, 1}), g, epilogue);
  how = forward;
  return {ofLhs, ofRhs};
}

/// The gradient of a wide result may be out of the operands' range, so they are widened to meet it.
Values contractionGradients(const Op& op, const Values& inputs, Value g) {
  const Value lhs = convert(inputs[0], g.dtype()), rhs = convert(inputs[1], g.dtype());
  const Epilogue epilogue{.scale = op.attributes.real("scale", 1)};
  Values gradients = op.kind == OpKind::Conv ? convGradients(op.attributes, lhs, rhs, g, epilogue)
                                             : dotGradients(lhs, rhs, g, epilogue);
  if (inputs.size() > 2) {
    gradients.push_back(sumTo(inputs[2].dtype() == inputs[0].dtype() ? g : widen(g), inputs[2].shape()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) gradients[i] = convert(gradients[i], inputs[i].dtype());
  return gradients;
}

/// A reduction or a scatter: each element of some operands is combined into one element of the result.
struct Fold {
  Values parts;
  std::function<Value(OpKind, const Values&)> combine;  ///< The same fold, of other values and by any combiner.
  std::function<Values(Value)> spread;                  ///< For each element of each part, its element of a result.
};

template <class Function>
Values mapIndexed(const Values& values, Function function) {
  Values mapped;
  for (std::size_t i = 0; i < values.size(); ++i) mapped.push_back(function(values[i], i));
  return mapped;
}

/// Tied elements share the gradient equally.
Values extremumGradients(const Fold& fold, Value y, Value g) {
  const Values extrema = fold.spread(y);
  const Values wins = mapIndexed(fold.parts, [&](Value x, std::size_t i) { return equal(x, extrema[i]); });
  const Value ties =
      fold.combine(OpKind::Add, mapIndexed(wins, [&](Value win, std::size_t) { return convert(win, g.dtype()); }));
  const Values shares = fold.spread(g / ties);
  return mapIndexed(wins, [&](Value win, std::size_t i) { return select(win, shares[i], 0); });
}

/// The product of the other elements, found without dividing by a zero.
Values productGradients(const Fold& fold, Value g) {
  const Values zeros = mapIndexed(fold.parts, [](Value x, std::size_t) { return convert(equal(x, 0), x.dtype()); });
  const Values factors = mapIndexed(fold.parts, [&](Value x, std::size_t i) { return x + zeros[i]; });
  const Values zeroCounts = fold.spread(fold.combine(OpKind::Add, zeros));
  const Values products = fold.spread(g * fold.combine(OpKind::Mul, factors));
  return mapIndexed(factors, [&](Value factor, std::size_t i) {
    return select(equal(zeroCounts[i], zeros[i]), products[i] / factor, 0);
  });
}

Values foldGradients(OpKind combiner, const Fold& fold, Value y, Value g) {
  if (combiner == OpKind::Add) return fold.spread(g);
  return combiner == OpKind::Mul ? productGradients(fold, g) : extremumGradients(fold, y, g);
}

Value reduceGradient(OpKind combiner, const Ints& axes, Value x, Value y, Value g) {
  const Fold fold{{x},
                  [&](OpKind by, const Values& parts) { return reduce(by, parts[0], axes); },
                  [&](Value result) { return Values{broadcastTo(result, x.shape())}; }};
  return foldGradients(combiner, fold, y, g).front();
}

Values scatterGradients(const Op& op, const Values& inputs, Value y, Value g) {
  const Value data = inputs[0], indices = inputs[1], updates = inputs[2];
  if (op.attributes.has("combiner")) {
    const Fold fold{{data, updates},
                    [&](OpKind by, const Values& parts) { return scatter(parts[0], indices, parts[1], by); },
                    [&](Value result) { return Values{result, gather(result, indices)}; }};
    const Values gradients = foldGradients(op.combiner(), fold, y, g);
    return {gradients[0], {}, convert(gradients[1], updates.dtype())};
  }
  Value kept = gather(g, indices);
  if (indices.dim(1) > 1) {  // Of the updates to one row, only the last counts.
    Builder& builder = g.builder();
    const Value turn = builder.iota({DType::Int32, {indices.dim(0), indices.dim(1), 1}}, 1);
    const Value last = scatter(builder.fill({DType::Int32, {data.dim(0), data.dim(1), 1}}, 0), indices, turn);
    kept = select(equal(gather(last, indices), turn), kept, 0);
  }
  return {scatter(g, indices, fullLike(updates, 0)), {}, kept};
}

/// A window along one axis only.
struct LineWindow {
  std::int64_t axis, size, stride, dilation;

  Ints onAxis(Value x, std::int64_t value, std::int64_t elsewhere) const {
    Ints values(x.rank(), elsewhere);
    values[axis] = value;
    return values;
  }
  Value apply(OpKind combiner, Value x) const {
    return windowReduce(combiner, x, onAxis(x, size, 1), onAxis(x, stride, 1), onAxis(x, dilation, 1));
  }
  /// Stacks the taps of the window, which makes it a plain reduction.
  Value gradient(OpKind combiner, Value x, Value y, Value g) const {
    Shape stacked = y.shape();
    stacked.insert(stacked.begin(), 1);
    Values taps;
    for (std::int64_t tap = 0; tap < size; ++tap) {
      taps.push_back(reshape(sliceAxis(x, axis, tap * dilation, y.dim(axis), stride), stacked));
    }
    const Value shares = reduceGradient(combiner, {0}, concat(taps, 0), reshape(y, stacked), reshape(g, stacked));
    Value sum;
    for (std::int64_t tap = 0; tap < size; ++tap) {
      const Value share = reshape(sliceAxis(shares, 0, tap, 1), y.shape());
      const Value placed = unslice(share, x.shape(), onAxis(x, tap * dilation, 0), onAxis(x, stride, 1));
      sum = sum ? sum + placed : placed;
    }
    return sum;
  }
};

/// Takes the window an axis at a time, so that the work grows with the sum of its sides and not with their product.
Value windowGradient(const Op& op, Value x, Value y, Value g) {
  if (y.elements() == 0) return fullLike(x, 0);
  if (isSmallExtremumWindow(op, x.shape())) return extremumWindowGradient(op, x, y, g);
  std::vector<LineWindow> lines;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const LineWindow line{axis, op.attributes.ints("window")[axis], op.attributes.ints("strides")[axis],
                          op.attributes.ints("dilations")[axis]};
    if (line.size > 1 || line.stride > 1) lines.push_back(line);
  }
  Values partial{x};
  for (const LineWindow& line : lines) {
    partial.push_back(&line == &lines.back() ? y : line.apply(op.combiner(), partial.back()));
  }
  for (std::size_t i = lines.size(); i-- > 0;) g = lines[i].gradient(op.combiner(), partial[i], partial[i + 1], g);
  return g;
}

/// Adds each element of the rows of `g` at its position in a row of zeros.
Value addAt(Value positions, Value g) {
  const Value column = reshape(g, {g.dim(0), g.dim(1), 1});
  return reshape(scatter(fullLike(column, 0), positions, column, OpKind::Add), g.shape());
}

Value scanGradient(OpKind combiner, Value x, Value y, Value g) {
  const auto suffixSums = [](Value rows) { return reverse(scan(OpKind::Add, reverse(rows, {1}), 1), {1}); };
  if (combiner == OpKind::Add) return suffixSums(g);
  if (combiner == OpKind::Mul) {  // Only the elements up to a row's first zero have any effect.
    const Value zerosSoFar = scan(OpKind::Add, convert(equal(x, 0), DType::Int32), 1);
    const Value isFirstZero = equal(x, 0) & equal(zerosSoFar, 1);
    const Value atFirstZero = suffixSums(g * scan(OpKind::Mul, select(isFirstZero, 1, x), 1));
    return select(equal(zerosSoFar, 0), suffixSums(g * y) / x, select(isFirstZero, atFirstZero, 0));
  }
  const Value positions = g.builder().iota({DType::Int32, x.shape()}, 1);
  return addAt(scan(OpKind::Max, select(equal(x, y), positions, 0), 1), g);
}

Value collectiveGradient(const Op& op, Value g) {
  const ReplicaGroups groups = ReplicaGroups::of(op);
  if (op.kind == OpKind::AllGather) return reduceScatter(OpKind::Add, g, groups);
  if (op.kind == OpKind::AllToAll) return allToAll(g, groups);
  if (op.combiner() != OpKind::Add) throw Error("only a collective that adds has a gradient");
  if (op.attributes.flag("mean")) {
    return op.kind == OpKind::AllReduce
               ? allReduceMean(g, groups)
               : allGather(convert(widen(g) / static_cast<double>(groups.size), g.dtype()), groups);
  }
  return op.kind == OpKind::AllReduce ? allReduce(OpKind::Add, g, groups) : allGather(g, groups);
}

/// Whether the rule has a step, such as a square or a count, that can leave the range that the gradient is in.
bool needsRoom(const Op& op) {
  using enum OpKind;
  if (op.kind == Reduce || op.kind == Scan || op.kind == Scatter) {
    return op.attributes.has("combiner") && op.combiner() != Add;
  }
  constexpr std::array kinds{Expm1, Tan, Asin, Acos, Atan, Asinh, Acosh, Atanh, Erf, Div, Rem, Pow, Atan2};
  return std::ranges::find(kinds, op.kind) != kinds.end();
}

Values gradientsByRule(const GradientSite& site, const Values& inputs, Value y, Value g) {
  const Op& op = site.op;
  const Value x = inputs.front();
  switch (op.kind) {
    case OpKind::Select: {
      const Values gradients = choiceGradients(x, g);
      return {{}, gradients[0], gradients[1]};
    }
    case OpKind::Bitcast:
      return {x.dtype() == y.dtype() ? g : Value{}};
    case OpKind::Copy:
      return {g};
    case OpKind::Reshape:
      return {reshape(g, x.shape())};
    case OpKind::Transpose:
      return {transpose(g, inverseOf(op.attributes.ints("permutation")))};
    case OpKind::Broadcast:
      return {sumTo(g, x.shape())};
    case OpKind::Slice:
      return {unslice(g, x.shape(), op.attributes.ints("starts"), op.attributes.ints("steps"))};
    case OpKind::Pad:
      return {padGradient(op.attributes, x, g)};
    case OpKind::Concat:
      return concatGradients(inputs, op.attributes.integer("axis"), g);
    case OpKind::Dot:
    case OpKind::Conv:
      return contractionGradients(op, inputs, g);
    case OpKind::Reduce:
      return {reduceGradient(op.combiner(), op.attributes.ints("axes"), x, y, g)};
    case OpKind::WindowReduce:
      return {windowGradient(op, x, y, g)};
    case OpKind::Scan:
      return {scanGradient(op.combiner(), x, y, g)};
    case OpKind::Sort:
      return {addAt(site.outputs[1], g)};
    case OpKind::Gather:
      return {scatter(fullLike(x, 0), inputs[1], g, OpKind::Add)};
    case OpKind::Scatter:
      return scatterGradients(op, inputs, y, g);
    case OpKind::AllReduce:
    case OpKind::ReduceScatter:
    case OpKind::AllGather:
    case OpKind::AllToAll:
      return {collectiveGradient(op, g)};
    default:
      if (inputs.size() == 2) return binaryGradients(op.kind, x, inputs[1], y, g);
      return {unaryGradient(op.kind, x, y, g)};
  }
}

}  // namespace

Values primitiveGradients(const GradientSite& site) {
  if (site.op.kind == OpKind::Custom) {
    throw Error("the vertex '{}' was registered without a gradient; give it one", CustomOp::operatorOf(site.op));
  }
  const Value y = site.outputs.front(), g = site.outputGradients.front();
  if (!g) return {};
  if (!needsRoom(site.op)) return gradientsByRule(site, site.inputs, y, g);
  const Values wide = mapIndexed(site.inputs, [](Value x, std::size_t) { return widen(x); });
  return mapIndexed(gradientsByRule(site, wide, widen(y), widen(g)), [&](Value gradient, std::size_t i) {
    return gradient ? convert(gradient, site.inputs[i].dtype()) : gradient;
  });
}

}  // namespace tilestep::passes
