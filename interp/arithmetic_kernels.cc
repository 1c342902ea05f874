#include <algorithm>
#include <utility>

#include "interp/kernels.h"
#include "interp/threads.h"
#include "ir/base/interruption.h"
#include "ir/numerics/elementwise.h"
#include "ir/numerics/reduce.h"

namespace tilestep::interp {
namespace {

Tensor widened(const Tensor& x) { return converted(x, accumulatorOf(x.dtype())); }

DType accumulatorFor(OpKind combiner, DType dtype) {
  const bool rounds = isFloat(dtype) && (combiner == OpKind::Add || combiner == OpKind::Mul);
  return rounds ? DType::Float64 : accumulatorOf(dtype);
}

Tensor widenedFor(OpKind combiner, const Tensor& x) { return converted(x, accumulatorFor(combiner, x.dtype())); }

/// The result has the accumulator's type, and size 1 on that axis.
Tensor reduceAxis(OpKind combiner, const Tensor& x, std::int64_t axis) {
  const DType wide = accumulatorFor(combiner, x.dtype());
  Shape shape = x.shape();
  const std::int64_t count = std::exchange(shape[axis], 1), inner = stridesOf(shape)[axis];
  if (x.elements() == 0) return identityOf(combiner, wide).broadcastTo(shape);
  Tensor totals = Tensor::uninitialized({wide, shape});
  // A few blocks are widened at a time, so that they stay in the cache.
  const std::int64_t together = std::max<std::int64_t>((1 << 13) / (count * inner), 1);
  share(totals.elements() / inner, x.type().bytes(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += together) {
      const std::int64_t blocks = std::min(together, end - first);
      std::byte* const start = const_cast<std::byte*>(x.data()) + first * count * inner * bytesOf(x.dtype());
      const Tensor terms = Tensor::borrowing({x.dtype(), {blocks, count, inner}}, start).converted(wide);
      reduceMiddleAxis(combiner, wide, terms.data(), totals.data() + first * inner * bytesOf(wide), blocks, count,
                       inner);
    }
  });
  return totals;
}

/// `other` takes the type and shape of `x`.
Tensor combined(OpKind kind, const Tensor& x, const Tensor& other) {
  return elementwise(kind, {x, converted(other, x.dtype())}, x.type());
}

}  // namespace

Tensor finishProduct(const Op& op, const std::vector<Tensor>& operands, Tensor sums, DType result) {
  if (const double scale = op.attributes.real("scale", 1); scale != 1) {
    sums = combined(OpKind::Mul, sums, Tensor::scalar(sums.dtype(), scale));
  }
  if (operands.size() > 2) sums = combined(OpKind::Add, sums, operands[2]);
  return converted(sums, result);
}

Tensor meanOfRows(const Tensor& x) {
  const Tensor count = Tensor::scalar(DType::Float64, static_cast<double>(x.shape()[0]));
  return combined(OpKind::Div, reduce(OpKind::Add, x.converted(DType::Float64), {0}), count).converted(x.dtype());
}

Tensor reduce(OpKind combiner, const Tensor& x, const Ints& axes) {
  Tensor total = x;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) total = reduceAxis(combiner, total, *axis);
  return total.converted(x.dtype());
}

Tensor windowReduce(OpKind combiner, const Tensor& x, const Ints& window, const Ints& strides, const Ints& dilations,
                    const Shape& result) {
  // A window is reduced one axis at a time.
  Tensor total = widenedFor(combiner, x);
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    if (window[axis] == 1 && result[axis] == total.shape()[axis]) continue;
    Ints starts(window.size(), 0), steps(window.size(), 1);
    Shape shape = total.shape();
    shape[axis] = result[axis];
    steps[axis] = strides[axis];
    Tensor along = slice(total, starts, shape, steps);
    for (std::int64_t tap = 1; tap < window[axis]; ++tap) {
      interruptionPoint();
      starts[axis] = tap * dilations[axis];
      const Tensor shifted = slice(total, starts, shape, steps);
      combineInto(combiner, along.dtype(), along.data(), shifted.data(), along.elements());
    }
    total = along;
  }
  return total.converted(x.dtype());
}

Tensor scan(OpKind combiner, const Tensor& x) {
  // With the scanned axis outermost, each step combines two contiguous rows.
  Tensor steps = transpose(widenedFor(combiner, x), {1, 0});
  const std::int64_t width = x.shape()[0], rowBytes = width * bytesOf(steps.dtype());
  for (std::int64_t step = 1; step < x.shape()[1]; ++step) {
    combineInto(combiner, steps.dtype(), steps.data() + step * rowBytes, steps.data() + (step - 1) * rowBytes, width);
  }
  return transpose(steps, {1, 0}).converted(x.dtype());
}

std::vector<Tensor> sort(const Tensor& x, bool descending) {
  const Tensor keys = widened(x);
  const std::int64_t rows = x.shape()[0], length = x.shape()[1];
  Tensor positions = Tensor::uninitialized({DType::Int32, x.shape()});
  for (std::int64_t row = 0; row < rows; ++row) {
    interruptionPoint();
    sortPositions(keys.dtype(), keys.data() + row * length * bytesOf(keys.dtype()),
                  positions.as<std::int32_t>().data() + row * length, length, descending);
  }
  return {gather(x.reshaped({rows, length, 1}), positions, false).reshaped(x.shape()), positions};
}

}  // namespace tilestep::interp
