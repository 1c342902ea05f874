#include <algorithm>
#include <utility>

#include "interp/kernels.h"
#include "interp/threads.h"
#include "ir/base/interruption.h"
#include "ir/numerics/convert.h"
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

/// Reduces the windows along each axis in turn, in the accumulator's type.
Tensor reduceEachAxis(OpKind combiner, const Tensor& x, const std::vector<AxisWindows>& windows, DType dtype) {
  const DType wide = accumulatorFor(combiner, x.dtype());
  Shape shape;
  for (const AxisWindows& axis : windows) shape.push_back(axis.positions());
  if (x.elements() == 0) return identityOf(combiner, wide).converted(dtype).broadcastTo(shape);
  // Blocks of the axes that change are taken a few at a time, so that they stay in the cache.
  const std::size_t firstAxis = std::ranges::mismatch(shape, x.shape()).in1 - shape.begin();
  const std::int64_t blocks = product({shape.begin(), shape.begin() + firstAxis}), terms = x.elements() / blocks;
  const std::int64_t together = std::max<std::int64_t>((1 << 13) / terms, 1);
  Tensor totals = Tensor::uninitialized({dtype, shape});
  share(blocks, x.type().bytes(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += together) {
      std::int64_t outer = std::min(together, end - first), inner = terms;
      std::byte* const start = const_cast<std::byte*>(x.data()) + first * terms * bytesOf(x.dtype());
      Tensor part = Tensor::borrowing({x.dtype(), {outer * terms}}, start).converted(wide);
      for (std::size_t axis = firstAxis; axis < shape.size(); outer *= shape[axis++]) {
        inner /= windows[axis].length;
        if (shape[axis] == windows[axis].length) continue;
        Tensor fewer = Tensor::uninitialized({wide, {outer * shape[axis] * inner}});
        reduceWindows(combiner, wide, part.data(), fewer.data(), outer, windows[axis], inner);
        part = std::move(fewer);
      }
      convertElements(wide, part.data(), dtype, totals.data() + first * (totals.type().bytes() / blocks),
                      part.elements());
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
  const DType wide = sums.dtype();
  const Shape shape = sums.shape();
  Formula formula;
  std::vector<Tensor> inputs;
  inputs.push_back(std::move(sums));
  const auto then = [&](OpKind kind, DType to) {
    formula.steps.push_back({{kind, wide, to}, {-std::ssize(formula.steps), std::ssize(inputs) - 1}});
  };
  if (const double scale = op.attributes.real("scale", 1); scale != 1) {
    inputs.push_back(Tensor::scalar(wide, scale));
    then(OpKind::Mul, wide);
  }
  if (operands.size() > 2) {
    inputs.push_back(converted(operands[2], wide));
    then(OpKind::Add, wide);
  }
  if (result != wide) then(OpKind::Convert, result);
  return formula.steps.empty() ? inputs[0] : elementwise(formula, std::move(inputs), shape);
}

Tensor meanOfRows(const Tensor& x) {
  const Tensor count = Tensor::scalar(DType::Float64, static_cast<double>(x.shape()[0]));
  return combined(OpKind::Div, reduce(OpKind::Add, x.converted(DType::Float64), {0}), count).converted(x.dtype());
}

Tensor reduce(OpKind combiner, const Tensor& x, const Ints& axes) {
  // The last axis goes first, which leaves the threads most to share.
  Tensor total = x;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    std::vector<AxisWindows> windows;
    for (const std::int64_t length : total.shape()) windows.push_back({length, 1});
    windows[*axis].taps = x.shape()[*axis];
    total = reduceEachAxis(combiner, total, windows, accumulatorFor(combiner, x.dtype()));
  }
  return total.converted(x.dtype());
}

Tensor windowReduce(OpKind combiner, const Tensor& x, const Ints& window, const Ints& strides, const Ints& dilations,
                    const Shape& result) {
  if (product(result) == 0) return Tensor::zeros({x.dtype(), result});
  std::vector<AxisWindows> windows;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    windows.push_back({x.shape()[axis], window[axis], strides[axis], dilations[axis]});
  }
  return reduceEachAxis(combiner, x, windows, x.dtype());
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
