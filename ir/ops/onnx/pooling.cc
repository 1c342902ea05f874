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

/// Each element's offset in `x`. In column-major order only the spatial axes are reversed.
Value offsetsOf(Value x, bool columnMajor) {
  Ints order = range(x.rank());
  if (columnMajor) std::reverse(order.begin() + 2, order.end());
  Values indices;
  for (const std::int64_t axis : order) indices.push_back(positions(x.builder(), x.shape(), axis));
  return flatIndices(indices, permuted(x.shape(), order));
}

Values maxPool(const CompositeCall& call) {
  const Value x = call.input(0);
  const Pool pool(call);
  const Value y = pool.combine(OpKind::Max, x, identityOf(OpKind::Max, x.dtype()));
  if (call.outputCount() < 2) return {y};
  const Value offsets = offsetsOf(x, call.attributes.flag("storage_order"));
  const Value paddedOffsets = pool.window.padded(offsets, Tensor::scalar(offsets.dtype(), -1));
  const Value padded = pool.window.padded(x, identityOf(OpKind::Max, x.dtype()));
  Value first = call.builder.fill({offsets.dtype(), y.shape()}, -1);
  Ints offset(pool.window.rank(), 0);
  do {
    const Value seen = pool.tap(padded, offset);
    first = select((first < 0) & (equal(seen, y) | isNan(seen)), pool.tap(paddedOffsets, offset), first);
  } while (nextIndex(offset, pool.window.kernel));
  return {y, convert(first, DType::Int64)};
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
