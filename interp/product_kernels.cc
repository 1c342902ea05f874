// Products and convolutions, cut into pieces that threads share. An element's sum does not depend on the cuts.

#include <algorithm>
#include <numeric>
#include <tuple>

#include "interp/kernels.h"
#include "interp/threads.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/gemm.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::interp {
namespace {

/// A piece has enough rows to repay the packing of its columns, and few enough columns to stay in the cache.
constexpr std::int64_t rowsInPiece = 384, columnsInPiece = 288;
/// Other numbers of columns leave part of a vector idle.
constexpr std::int64_t columnsInVectors = 16;

/// Some columns of a right operand.
struct Columns {
  const std::byte* first;
  std::int64_t stride;
  const std::int64_t* rows = nullptr;  ///< As GemmStrides::rhsRows.
};

/// Gives `count` columns of one product's right operand from `first` on, in `room` if they must be made.
using RightOperand = std::function<Columns(std::int64_t product, std::int64_t first, std::int64_t count, Tensor& room)>;

/// A float32 sum of millions of terms can be out by a hundredth, which is no ground truth.
DType sumTypeOf(DType operand, std::int64_t terms) {
  constexpr std::int64_t longestFloat32Sum = 1 << 15;
  const DType wide = accumulatorOf(operand);
  return wide == DType::Float32 && terms > longestFloat32Sum ? DType::Float64 : wide;
}

/// Product i of the result takes matrix i % lhsCount of `lhs`. Columns are asked for in multiples of `grain`.
Tensor multiplyEach(const Tensor& lhs, std::int64_t lhsCount, const RightOperand& rhs, GemmShape each,
                    std::int64_t grain, const Shape& result, std::int64_t widest = columnsInPiece) {
  if (product(result) == 0 || each.inner == 0) return Tensor::zeros({lhs.dtype(), result});
  Tensor sums = Tensor::uninitialized({lhs.dtype(), result});
  const std::int64_t width = bytesOf(lhs.dtype()), products = sums.elements() / (each.rows * each.columns);
  if (const std::int64_t even = std::lcm(grain, columnsInVectors); even <= widest) grain = even;
  const std::int64_t pieceColumns = std::max<std::int64_t>(widest / grain, 1) * grain;
  const std::int64_t across = ceilDiv(each.columns, pieceColumns), down = ceilDiv(each.rows, rowsInPiece);
  const std::int64_t pieceRows = ceilDiv(each.rows, down);
  // The host sums some 16 floating-point terms in the time that it takes to move a byte.
  const std::int64_t effort = std::max(sums.elements() / (isFloat(lhs.dtype()) ? 16 : 1), products * each.columns);
  share(products * across * down, effort * each.inner, [&](std::int64_t begin, std::int64_t end) {
    Tensor room;
    Columns columns{};
    for (std::int64_t piece = begin; piece < end; ++piece) {
      const std::int64_t i = piece / down / across, column = piece / down % across * pieceColumns;
      const std::int64_t row = piece % down * pieceRows, count = std::min(pieceColumns, each.columns - column);
      if (piece == begin || row == 0) columns = rhs(i, column, count, room);
      gemm(lhs.dtype(), {std::min(pieceRows, each.rows - row), each.inner, count},
           {each.inner, columns.stride, each.columns, columns.rows},
           lhs.data() + (i % lhsCount * each.rows + row) * each.inner * width, columns.first,
           sums.data() + ((i * each.rows + row) * each.columns + column) * width);
    }
  });
  return sums;
}

/// Narrow ones are widened a piece at a time, so that the wide elements never leave the cache.
RightOperand matricesOf(const Tensor& rhs, GemmShape each, DType wide) {
  return [=](std::int64_t product, std::int64_t first, std::int64_t count, Tensor& room) {
    const std::int64_t width = bytesOf(rhs.dtype());
    const std::byte* const start = rhs.data() + (product * each.inner * each.columns + first) * width;
    if (rhs.dtype() == wide) return Columns{start, each.columns};
    if (room.elements() < each.inner * count) room = Tensor::uninitialized({wide, {each.inner * count}});
    for (std::int64_t k = 0; k < each.inner; ++k) {
      // The rows lie too far apart for the host to foresee.
      const std::byte* const later = start + std::min(k + 4, each.inner - 1) * each.columns * width;
      for (std::int64_t byte = 0; byte < count * width; byte += 64) __builtin_prefetch(later + byte);
      convertElements(rhs.dtype(), start + k * each.columns * width, wide, room.data() + k * count * bytesOf(wide),
                      count);
    }
    return Columns{room.data(), count};
  };
}

/// A convolution that does not unfold its input. It sums a window at every element from the first position to the last,
/// and keeps those that are positions.
Tensor convInPlace(const Tensor& input, const Tensor& filters, const Ints& strides, const Ints& dilations,
                   std::int64_t groups, const Shape& result) {
  const Ints pitch = stridesOf(input.shape());
  const Shape taps(filters.shape().begin() + 1, filters.shape().end());
  Ints rowStarts, tap(taps.size(), 0);
  do {
    std::int64_t& start = rowStarts.emplace_back(tap[0] * pitch[1]);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      start += tap[1 + axis] * dilations[axis] * pitch[2 + axis];
    }
  } while (nextIndex(tap, taps));
  Ints steps{0, 0};
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    span += (result[2 + axis] - 1) * steps.emplace_back(strides[axis] * pitch[2 + axis]);
  }
  steps[0] = result[1] * span;
  steps[1] = span;
  const auto windows = [&](std::int64_t product, std::int64_t first, std::int64_t /*count*/, Tensor& /*room*/) {
    return Columns{input.data() + (product * taps[0] * pitch[1] + first) * bytesOf(input.dtype()), 0, rowStarts.data()};
  };
  const Tensor all = multiplyEach(filters, groups, windows, {result[1] / groups, std::ssize(rowStarts), span}, 1,
                                  {result[0], result[1], span});
  return pick(all, result, steps);
}

}  // namespace

Tensor dot(const Tensor& lhs, const Tensor& rhs) {
  const std::int64_t batch = lhs.shape()[0];
  const GemmShape each{lhs.shape()[1], lhs.shape()[2], rhs.shape()[2]};
  const DType wide = sumTypeOf(lhs.dtype(), each.inner);
  // For a few rows, as when decoding, smaller pieces keep the widened weights in the cache.
  const bool isMostlyWidening = rhs.dtype() != wide && each.rows <= 8;
  return multiplyEach(converted(lhs, wide), batch, matricesOf(rhs, each, wide), each, 1,
                      {batch, each.rows, each.columns}, isMostlyWidening ? columnsInPiece / 3 : columnsInPiece);
}

Tensor conv(const Tensor& x, const Tensor& weights, const Ints& strides, const Ints& dilations, std::int64_t groups,
            const Shape& result) {
  const Shape window(weights.shape().begin() + 2, weights.shape().end()), positions(result.begin() + 2, result.end());
  const GemmShape each{weights.shape()[0] / groups, weights.shape()[1] * product(window), product(positions)};
  const DType wide = sumTypeOf(x.dtype(), each.inner);
  const Tensor filters = converted(weights, wide);
  const Ints pitch = stridesOf(x.shape());
  if (each.columns == 0 || (product(window) == 1 && each.columns == pitch[1])) {
    return multiplyEach(filters, groups, matricesOf(x, each, wide), each, 1, result);
  }
  const Tensor input = converted(x, wide);
  // Moving an element takes about as long as summing 8 terms.
  const auto moving = [&](std::int64_t rows) { return 8 * static_cast<double>(rows) * each.columns; };
  const double wastedTerms = static_cast<double>(each.rows) * each.inner * (pitch[1] - each.columns);
  if (product(result) > 0 && isFloat(wide) && wastedTerms + moving(each.rows) < moving(each.inner)) {
    return convInPlace(input, filters, strides, dilations, groups, result);
  }

  // A column holds one position's view of the input, as [channel, window...].
  Shape shape{weights.shape()[1]};
  Ints sourceStrides{pitch[1]};
  for (const auto& [sizes, steps] : {std::tie(window, dilations), std::tie(positions, strides)}) {
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      shape.push_back(sizes[axis]);
      sourceStrides.push_back(steps[axis] * pitch[2 + axis]);
    }
  }
  const std::size_t cutAxis = 1 + window.size();
  const std::int64_t grain = each.columns / positions[0], width = bytesOf(wide);
  const auto unfold = [&](std::int64_t product, std::int64_t first, std::int64_t count, Tensor& room) {
    Shape part = shape;
    part[cutAxis] = count / grain;
    if (room.elements() < each.inner * count) room = Tensor::uninitialized({wide, {each.inner * count}});
    const std::int64_t offset = product * shape[0] * pitch[1] + first / grain * sourceStrides[cutAxis];
    StridedCopy(width, part, sourceStrides, stridesOf(part)).run(input.data() + offset * width, room.data());
    return Columns{room.data(), count};
  };
  return multiplyEach(filters, groups, unfold, each, grain, result);
}

}  // namespace tilestep::interp
