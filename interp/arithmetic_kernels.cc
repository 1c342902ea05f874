#include <algorithm>
#include <tuple>
#include <utility>

#include "interp/kernels.h"
#include "ir/base/interruption.h"
#include "ir/numerics/elementwise.h"
#include "ir/numerics/gemm.h"
#include "ir/numerics/reduce.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::interp {
namespace {

/// A large op is done in slabs of about a tenth of a second, so that it can be interrupted between them.
constexpr std::int64_t elementsInSlab = 1 << 22;
constexpr std::int64_t multipliesInSlab(bool areFloats) { return std::int64_t{1} << (areFloats ? 32 : 27); }

Tensor widened(const Tensor& x) { return x.converted(accumulatorOf(x.dtype())); }

/// `x` in the type that `combiner` accumulates in.
Tensor widenedFor(OpKind combiner, const Tensor& x) {
  const bool rounds = isFloat(x.dtype()) && (combiner == OpKind::Add || combiner == OpKind::Mul);
  return rounds ? x.converted(DType::Float64) : widened(x);
}

/// `other` takes the type and shape of `x`.
Tensor combined(OpKind kind, const Tensor& x, const Tensor& other) {
  return elementwise(kind, {x, other.converted(x.dtype()).broadcastTo(x.shape())}, x.type());
}

/// Every window position's view of `x`, as [x's leading axes, window..., positions...] over its trailing axes.
Tensor unfold(const Tensor& x, const Shape& window, const Ints& strides, const Ints& dilations,
              const Shape& positions) {
  const std::size_t leading = x.shape().size() - window.size();
  const Ints pitch = stridesOf(x.shape());
  Shape shape(x.shape().begin(), x.shape().begin() + leading);
  Ints sourceStrides(pitch.begin(), pitch.begin() + leading);
  for (const auto& [sizes, steps] : {std::tie(window, dilations), std::tie(positions, strides)}) {
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      shape.push_back(sizes[axis]);
      sourceStrides.push_back(steps[axis] * pitch[leading + axis]);
    }
  }
  const StridedCopy copy(bytesOf(x.dtype()), shape, sourceStrides, stridesOf(shape));
  if (copy.runBytes() == x.type().bytes()) return x;
  Tensor result = Tensor::uninitialized({x.dtype(), {product(shape)}});
  copy.run(x.data(), result.data());
  return result;
}

/// Product i of the result is matrix i % lhsCount of `lhs` times matrix i of `rhs`.
Tensor multiplyEach(const Tensor& lhs, std::int64_t lhsCount, const Tensor& rhs, GemmShape each, const Shape& result) {
  if (product(result) == 0 || each.inner == 0) return Tensor::zeros({lhs.dtype(), result});
  // A float32 sum of millions of terms can be out by a hundredth, which is no ground truth.
  constexpr std::int64_t longestFloat32Sum = 1 << 15;
  if (lhs.dtype() == DType::Float32 && each.inner > longestFloat32Sum) {
    return multiplyEach(lhs.converted(DType::Float64), lhsCount, rhs.converted(DType::Float64), each, result);
  }
  Tensor products = Tensor::uninitialized({lhs.dtype(), result});
  const std::int64_t width = bytesOf(lhs.dtype());
  const std::int64_t slabRows = ceilDiv(multipliesInSlab(isFloat(lhs.dtype())), each.inner * each.columns);
  for (std::int64_t i = 0; i < products.elements() / (each.rows * each.columns); ++i) {
    for (std::int64_t row = 0; row < each.rows; row += slabRows) {
      gemm(lhs.dtype(), {std::min(slabRows, each.rows - row), each.inner, each.columns},
           lhs.data() + (i % lhsCount * each.rows + row) * each.inner * width,
           rhs.data() + i * each.inner * each.columns * width,
           products.data() + (i * each.rows + row) * each.columns * width);
      interruptionPoint();
    }
  }
  return products;
}

}  // namespace

Tensor elementwise(OpKind kind, const std::vector<Tensor>& operands, const TensorType& result) {
  const ElementwiseFunction function{kind, operands.back().dtype(), result.dtype};
  Tensor values = Tensor::uninitialized(result);
  for (std::int64_t done = 0; done < values.elements(); done += elementsInSlab) {
    if (done > 0) interruptionPoint();
    std::array<const void*, 3> arrays{};
    for (std::size_t i = 0; i < operands.size(); ++i) {
      arrays.at(i) = operands[i].data() + done * bytesOf(operands[i].dtype());
    }
    function.apply(arrays, values.data() + done * bytesOf(result.dtype),
                   std::min(elementsInSlab, values.elements() - done));
  }
  return values;
}

Tensor dot(const Tensor& lhs, const Tensor& rhs) {
  const std::int64_t batch = lhs.shape()[0];
  const GemmShape each{lhs.shape()[1], lhs.shape()[2], rhs.shape()[2]};
  return multiplyEach(widened(lhs), batch, widened(rhs), each, {batch, each.rows, each.columns});
}

Tensor conv(const Tensor& x, const Tensor& weights, const Ints& strides, const Ints& dilations, std::int64_t groups,
            const Shape& result) {
  const Shape window(weights.shape().begin() + 2, weights.shape().end()), positions(result.begin() + 2, result.end());
  const GemmShape each{weights.shape()[0] / groups, weights.shape()[1] * product(window), product(positions)};
  const Tensor patches = unfold(widened(x), window, strides, dilations, positions);
  return multiplyEach(widened(weights), groups, patches, each, result);
}

Tensor finishProduct(const Op& op, const std::vector<Tensor>& operands, Tensor sums, DType result) {
  if (const double scale = op.attributes.real("scale", 1); scale != 1) {
    sums = combined(OpKind::Mul, sums, Tensor::scalar(sums.dtype(), scale));
  }
  if (operands.size() > 2) sums = combined(OpKind::Add, sums, operands[2]);
  return sums.converted(result);
}

Tensor meanOfRows(const Tensor& x) {
  const Tensor count = Tensor::scalar(DType::Float64, static_cast<double>(x.shape()[0]));
  return combined(OpKind::Div, reduce(OpKind::Add, x.converted(DType::Float64), {0}), count).converted(x.dtype());
}

Tensor reduce(OpKind combiner, const Tensor& x, const Ints& axes) {
  Tensor total = widenedFor(combiner, x);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    Shape shape = total.shape();
    const std::int64_t count = std::exchange(shape[*axis], 1);
    if (count == 0) {
      total = identityOf(combiner, total.dtype()).broadcastTo(shape);
      continue;
    }
    Tensor next = Tensor::uninitialized({total.dtype(), shape});
    reduceMiddleAxis(combiner, total.dtype(), total.data(), next.data(),
                     product({shape.begin(), shape.begin() + *axis}), count, stridesOf(shape)[*axis]);
    total = next;
  }
  return total.converted(x.dtype());
}

Tensor windowReduce(OpKind combiner, const Tensor& x, const Ints& window, const Ints& strides, const Ints& dilations,
                    const Shape& result) {
  const Tensor wide = widenedFor(combiner, x);
  Tensor total;
  Ints offset(window.size(), 0);
  do {
    Ints starts = offset;
    for (std::size_t axis = 0; axis < starts.size(); ++axis) starts[axis] *= dilations[axis];
    interruptionPoint();
    const Tensor shifted = slice(wide, starts, result, strides);
    if (total.elements() == 0) {
      total = shifted;
    } else {
      combineInto(combiner, total.dtype(), total.data(), shifted.data(), total.elements());
    }
  } while (nextIndex(offset, window));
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
