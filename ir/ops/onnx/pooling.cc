#include <algorithm>
#include <limits>

#include "ir/numerics/reduce.h"
#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::onnx {
namespace {

struct Pool {
  Window stated;
  Window window;  ///< With the further padding at the end that `ceil_mode` needs.
  Shape spatial;
  Shape steps;

  explicit Pool(const CompositeCall& call)
      : stated(Window::over(call, call.attributes.ints("kernel_shape"), call.input(0).shape())),
        window(stated),
        spatial(part(call.input(0).shape(), 2)) {
    const bool ceil = call.attributes.flag("ceil_mode") && call.attributes.text("auto_pad", "") != "VALID";
    for (std::int64_t axis = 0; ceil && axis < window.rank(); ++axis) {
      const std::int64_t stride = window.strides[axis];
      const std::int64_t end = window.low[axis] + spatial[axis];
      std::int64_t last = ceilDiv(end + window.high[axis] - window.extent(axis), stride);
      if (last > 0 && last * stride >= end) --last;  // A window may not start in the padding at the end.
      window.high[axis] = last * stride + window.extent(axis) - end;
    }
    steps = window.stepsOver(spatial);
  }

  Value combine(OpKind combiner, Value x, const Tensor& padding) const {
    return windowReduce(combiner, window.padded(x, padding), joined({1, 1}, window.kernel),
                        joined({1, 1}, window.strides), joined({1, 1}, window.dilations));
  }
  Value sum(Value x) const { return combine(OpKind::Add, x, Tensor::scalar(x.dtype(), 0)); }

  /// What the kernel element at `offset` sees of a padded tensor, at every step.
  Value tap(Value padded, const Ints& offset) const {
    Ints starts{0, 0};
    for (std::int64_t axis = 0; axis < window.rank(); ++axis) starts.push_back(offset[axis] * window.dilations[axis]);
    return slice(padded, starts, joined({padded.dim(0), padded.dim(1)}, steps), joined({1, 1}, window.strides));
  }

  /// How many elements each step's window averages along one axis.
  /// What `ceil_mode` adds is no padding to PyTorch and ONNX Runtime. ONNX's tests count it, but fix that only for
  /// dilated windows, which PyTorch does not export. So each kind of window has the meaning that its models expect.
  std::vector<double> counts(std::int64_t axis, bool includePadding) const {
    const std::int64_t begin = includePadding ? 0 : stated.low[axis];
    const Window& padded = std::ranges::max(window.dilations) > 1 ? window : stated;
    const std::int64_t end = stated.low[axis] + spatial[axis] + (includePadding ? padded.high[axis] : 0);
    checkTableSize({steps[axis]});
    std::vector<double> result;
    for (std::int64_t step = 0; step < steps[axis]; ++step) {
      const auto tapsBefore = [&](std::int64_t position) {
        const std::int64_t taps = ceilDiv(position - step * window.strides[axis], window.dilations[axis]);
        return std::clamp<std::int64_t>(taps, 0, window.kernel[axis]);
      };
      result.push_back(tapsBefore(end) - tapsBefore(begin));
    }
    return result;
  }
};

Value averagePool(const CompositeCall& call) {
  const Pool pool(call);
  const double headroom = headroomFor(call.input(0).dtype(), product(pool.window.kernel));
  const Value sums = pool.sum(scaledBy(widen(call.input(0)), headroom));
  double common = headroom;
  Value varying;
  for (std::int64_t axis = 0; axis < pool.window.rank(); ++axis) {
    const std::vector<double> counts = pool.counts(axis, call.attributes.flag("count_include_pad"));
    if (std::ranges::min(counts) == std::ranges::max(counts)) {
      common *= counts.front();
    } else {
      const Value line = alongAxis(reals(call.builder, counts, sums.dtype()), axis + 2, sums.rank());
      varying = varying ? varying * line : line;
    }
  }
  return convert(varying ? sums / (varying * common) : sums / common, call.input(0).dtype());
}

bool fitsInt32(std::int64_t count) { return count <= std::numeric_limits<std::int32_t>::max(); }

/// Numbers the elements of a tensor, as MaxPool's indices do. In column-major order only the spatial axes are reversed.
struct Numbering {
  DType dtype;
  Ints pitch;

  Numbering(const Shape& shape, bool columnMajor) : dtype(fitsInt32(product(shape)) ? DType::Int32 : DType::Int64) {
    Ints order = range(std::ssize(shape));
    if (columnMajor) std::reverse(order.begin() + 2, order.end());
    pitch = permuted(stridesOf(permuted(shape, order)), inverseOf(order));
  }

  /// The numbers of a grid of `counts` elements from the first, `steps` apart on the spatial axes.
  Value ofGrid(Builder& builder, const Shape& counts, const Ints& steps) const {
    Value numbers;
    for (const std::int64_t axis : range(std::ssize(counts))) {
      const std::int64_t step = axis < 2 || counts[axis] == 1 ? 1 : steps[axis - 2];
      const Value term = convert(positions(builder, counts, axis), dtype) * (step * pitch[axis]);
      numbers = numbers ? numbers + term : term;
    }
    return numbers;
  }
};

/// On the op that gives MaxPool's indices, once it is expanded: what `tilingOf` said of it.
constexpr const char* tilingAttribute = "tiling";

/// The input's shape and then the kernel's, if a MaxPool's windows lie side by side. Otherwise nothing.
Ints tilingOf(const Attributes& pool, const Shape& input) {
  const Ints& kernel = pool.ints("kernel_shape");
  const auto isAll = [&](std::string_view name, std::int64_t value) {
    return std::ranges::all_of(pool.ints(name, {}), [&](std::int64_t each) { return each == value; });
  };
  const bool tiles = pool.ints("strides", {}) == kernel && isAll("pads", 0) && isAll("dilations", 1) &&
                     !pool.text("auto_pad", "").starts_with("SAME") && !pool.flag("ceil_mode") &&
                     !pool.flag("storage_order");
  return tiles ? joined(input, kernel) : Ints{};
}

Values maxPool(const CompositeCall& call) {
  const Value x = call.input(0);
  const Pool pool(call);
  const Value y = pool.combine(OpKind::Max, x, identityOf(OpKind::Max, x.dtype()));
  if (call.outputCount() < 2) return {y};
  const Numbering numbering(x.shape(), call.attributes.flag("storage_order"));
  const Window& window = pool.window;
  const Value padded = window.padded(x, identityOf(OpKind::Max, x.dtype()));
  const Value isElement = window.padded(call.builder.fill({DType::Bool, x.shape()}, 1), Tensor::scalar(DType::Bool, 0));
  const auto shiftOf = [&](const Ints& offset, const Ints& steps) {
    double shift = 0;
    for (const std::int64_t axis : range(window.rank())) {
      shift += static_cast<double>(offset[axis] * steps[axis]) * static_cast<double>(numbering.pitch[axis + 2]);
    }
    return shift;
  };
  // Going backwards, the first of equal elements is chosen last.
  Value within = call.builder.fill({numbering.dtype, y.shape()}, -1);
  Ints back(window.rank(), 0), offset = back;
  do {
    for (const std::int64_t axis : range(window.rank())) offset[axis] = window.kernel[axis] - 1 - back[axis];
    const Value seen = pool.tap(padded, offset);
    within =
        select(pool.tap(isElement, offset) & (equal(seen, y) | isNan(seen)), shiftOf(offset, window.dilations), within);
  } while (nextIndex(back, window.kernel));
  const Value origins =
      numbering.ofGrid(call.builder, y.shape(), window.strides) - shiftOf(window.low, Ints(window.rank(), 1));
  const Value first = select(within < 0, -1, origins + within);
  const Value indices = convert(first, DType::Int64);
  call.builder.graph().ops.back().attributes.set(tilingAttribute, tilingOf(call.attributes, x.shape()));
  return {y, indices};
}

Ints spatialAxes(const CompositeCall& call) { return axesBetween(2, inputOfLeastRank(call, 0, 2).rank()); }

/// The p-norm of what `sum` adds up.
Value norm(Value x, std::int64_t p, const std::function<Value(Value)>& sum) {
  const Value powers = sum(p == 2 ? x * x : power(abs(x), p));
  // The root's slope at 0 is infinite, and would make the gradient NaN.
  const Value zero = equal(powers, 0);
  const Value others = select(zero, 1, powers);
  return select(zero, 0, p == 2 ? sqrt(others) : power(others, 1.0 / p));
}

/// Whether the accumulator lacks the range for the powers of a 16-bit float. Float16 lies between 2^-24 and 2^16.
bool powersLeaveRange(DType dtype, std::int64_t p) {
  return (dtype == DType::BFloat16 && p > 1) || (dtype == DType::Float16 && p > 5);
}

/// The p-norm along `axes`, which are kept, in units of the largest magnitude.
Value scaledNorm(Value x, std::int64_t p, const Ints& axes) {
  const Value peak = reduceMax(abs(x), axes);
  const Value unit = select((peak > 0) & (peak < std::numeric_limits<double>::infinity()), peak, 1);
  return unit * norm(x / unit, p, [&](Value powers) { return reduceSum(powers, axes); });
}

Value lpPool(const CompositeCall& call) {
  const Pool pool(call);
  const std::int64_t p = positive(call, "p", 2);
  const DType dtype = call.input(0).dtype();
  Value x = widen(call.input(0));
  if (!powersLeaveRange(dtype, p)) return convert(norm(x, p, [&](Value powers) { return pool.sum(powers); }), dtype);
  // Each window needs its own unit, so its elements are laid side by side. A norm of norms is the norm of all.
  const Window& window = pool.window;
  x = window.padded(x, Tensor::scalar(x.dtype(), 0));
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    const Shape taps{pool.steps[axis], window.kernel[axis]};
    const Value places = positions(call.builder, taps, 0) * window.strides[axis] +
                         positions(call.builder, taps, 1) * window.dilations[axis];
    x = pick(scaledNorm(take(x, places, axis + 2), p, {axis + 3}), axis + 3, 0);
  }
  return convert(x, dtype);
}

Value globalAveragePool(const CompositeCall& call) { return reduceMean(call.input(0), spatialAxes(call)); }

Value globalLpPool(const CompositeCall& call) {
  const std::int64_t p = positive(call, "p", 2);
  const DType dtype = call.input(0).dtype();
  const Value x = widen(call.input(0));
  const Ints axes = spatialAxes(call);
  const auto sum = [&](Value powers) { return reduceSum(powers, axes); };
  return convert(powersLeaveRange(dtype, p) ? scaledNorm(x, p, axes) : norm(x, p, sum), dtype);
}

/// The kernel of the MaxPool that made `indices` from a tensor of `shape`, if its windows lie side by side.
Shape tilingKernelBehind(Value indices, const Shape& shape) {
  const Op* const pool = indices.builder().producerOf(indices);
  if (pool == nullptr) return {};
  // PopART's indices are int32.
  if (pool->kind == OpKind::Convert && indices.dtype() == DType::Int32 && fitsInt32(product(shape))) {
    return tilingKernelBehind(indices.builder().value(pool->inputs[0]), shape);
  }
  const Ints tiling = pool->composite == "MaxPool" && pool->inputs[0] && pool->outputs[0] != indices.id()
                          ? tilingOf(pool->attributes, indices.builder().value(pool->inputs[0]).shape())
                          : pool->attributes.ints(tilingAttribute, {});
  if (tiling.size() != 2 * shape.size() - 2 || !std::equal(shape.begin(), shape.end(), tiling.begin())) return {};
  return {tiling.begin() + std::ssize(shape), tiling.end()};
}

/// Each index is known to lie in its own window, so each element of the result has one candidate.
Value unpoolWithinWindows(Value x, Value indices, const Shape& kernel, const Shape& shape) {
  Shape single = part(shape, 0, 2), window{1, 1}, covered = single;
  Ints rest{0, 0};
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    single = joined(single, {x.dim(axis), 1});
    window = joined(window, {1, kernel[axis - 2]});
    covered.push_back(x.dim(axis) * kernel[axis - 2]);
    rest.push_back(shape[axis] - covered.back());
  }
  const Numbering numbering(shape, false);
  const Value within = convert(indices, numbering.dtype) - numbering.ofGrid(x.builder(), x.shape(), kernel);
  const Value places = numbering.ofGrid(x.builder(), joined({1, 1}, kernel), Ints(kernel.size(), 1));
  const Value chosen = equal(reshape(within, single), reshape(places, window));
  return pad(reshape(select(chosen, reshape(x, single), 0), covered), Ints(shape.size(), 0), rest);
}

/// The indices address the result, whose shape is `output_shape` or else follows from the window.
Value maxUnpool(const CompositeCall& call) {
  const Value x = call.input(0);
  const Window window = Window::over(call, call.attributes.ints("kernel_shape"), x.shape());
  expectShape("the indices", call.input(1), x.shape());
  Shape shape = x.shape();
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    shape[axis + 2] =
        (shape[axis + 2] - 1) * window.strides[axis] + window.kernel[axis] - window.low[axis] - window.high[axis];
  }
  if (call.has(2)) shape = call.constant(2).toInts();
  if (std::ssize(shape) != x.rank()) throw Error("output_shape {} must have {} sizes", toString(shape), x.rank());
  checkShape(shape);
  if (const Shape kernel = tilingKernelBehind(call.input(1), shape); !kernel.empty() && 2 * x.rank() - 2 <= maxRank) {
    return unpoolWithinWindows(x, call.input(1), kernel, shape);
  }
  const Value zeros = call.builder.fill({x.dtype(), {product(shape)}}, 0);
  return reshape(put(zeros, call.input(1), x, 0, std::nullopt, StrayIndex::Refuse), shape);
}

}  // namespace

void addPooling(OpTable& table) {
  const std::string window = "auto_pad ceil_mode dilations kernel_shape pads strides";
  define(table, {"AveragePool", 1, "X", window + " count_include_pad"}, averagePool);
  define(table, {"MaxPool", 1, "X", window + " storage_order"}, maxPool);
  define(table, {"LpPool", 2, "X", window + " p"}, lpPool);
  define(table, {"GlobalAveragePool", 1, "X"}, globalAveragePool);
  define(table, {"GlobalMaxPool", 1, "X"},
         [](const CompositeCall& call) { return reduceMax(call.input(0), spatialAxes(call)); });
  define(table, {"GlobalLpPool", 2, "X", "p"}, globalLpPool);
  define(table, {"MaxUnpool", 9, "X I output_shape", "kernel_shape pads strides"}, maxUnpool);
}

}  // namespace tilestep::ops::onnx
