#include <algorithm>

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
  std::vector<double> counts(std::int64_t axis, bool includePadding) const {
    const std::int64_t begin = includePadding ? 0 : stated.low[axis];
    const std::int64_t end = stated.low[axis] + spatial[axis] + (includePadding ? stated.high[axis] : 0);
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
  const Value sums = pool.sum(widen(call.input(0)));
  double common = 1;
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

/// The p-norm of what `sum` adds up.
Value norm(const CompositeCall& call, const std::function<Value(Value)>& sum) {
  const std::int64_t p = positive(call, "p", 2);
  const Value x = widen(call.input(0));
  return convert(p == 2 ? sqrt(sum(x * x)) : power(sum(power(abs(x), p)), 1.0 / p), call.input(0).dtype());
}

Value lpPool(const CompositeCall& call) {
  return norm(call, [&](Value x) { return Pool(call).sum(x); });
}

Ints spatialAxes(const CompositeCall& call) { return axesBetween(2, inputOfLeastRank(call, 0, 2).rank()); }

Value globalAveragePool(const CompositeCall& call) {
  return convert(reduceMean(widen(call.input(0)), spatialAxes(call)), call.input(0).dtype());
}

Value globalLpPool(const CompositeCall& call) {
  return norm(call, [&](Value x) { return reduceSum(x, spatialAxes(call)); });
}

/// The indices address the shape that the attributes imply; `output_shape` then grows or crops that at its ends.
Value maxUnpool(const CompositeCall& call) {
  const Value x = call.input(0);
  const Window window = Window::over(call, call.attributes.ints("kernel_shape"), x.shape());
  expectShape("the indices", call.input(1), x.shape());
  Shape shape = x.shape();
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    shape[axis + 2] =
        (shape[axis + 2] - 1) * window.strides[axis] + window.kernel[axis] - window.low[axis] - window.high[axis];
  }
  const Value zeros = reshape(call.builder.fill({x.dtype(), shape}, 0), {product(shape)});
  const Value y = reshape(put(zeros, call.input(1), x, 0, std::nullopt, StrayIndex::Refuse), shape);
  if (!call.has(2)) return y;
  Ints growth = call.constant(2).toInts();
  checkShape(growth);
  if (growth.size() != shape.size()) throw Error("output_shape {} must have {} sizes", toString(growth), shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) growth[axis] -= shape[axis];
  return pad(y, Ints(shape.size(), 0), growth);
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
