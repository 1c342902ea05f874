// Scan and sort. Their vertices take whole rows, so a row that is too long for a tile is worked on in pieces.

#include <algorithm>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {
namespace {

Kernel rowKernel(std::string key, const View& rows, Ints outputBytes, std::shared_ptr<const Vertex> vertex) {
  return {.key = std::move(key),
          .loops = rows->shape,
          .grains = {1, wholeLoop},
          .inputs = {{rows, Access::byLoops({0, 1})}},
          .outputBytes = std::move(outputBytes),
          .vertex = std::move(vertex)};
}

/// The longest row that leaves a tile room for other things, if each element takes this many bytes in all.
std::int64_t longestRow(const KernelLowering& kernels, std::int64_t bytesPerElement) {
  const Target::Tile& tile = kernels.emitter.device.target.tile;
  return std::max<std::int64_t>(16, (tile.memoryBytes - tile.reservedBytes).count() / 4 / bytesPerElement);
}

View combined(KernelLowering& kernels, ElementwiseFunction function, const std::vector<View>& operands) {
  Fusion fusion;
  std::vector<Fusion::Term> terms;
  for (const View& operand : operands) terms.push_back(fusion.operand(operand, function.operandType));
  fusion.apply(function, terms);
  return fusion.emit(kernels, operands[0]->shape);
}

struct SortedRows {
  View values;
  View positions;
};

class Sorter {
 public:
  Sorter(KernelLowering& kernels, DType dtype, bool descending)
      : kernels_(kernels), dtype_(dtype), descending_(descending) {}

  SortedRows whole(const View& rows) const {
    const std::vector<View> outputs =
        kernels_
            .emit(rowKernel(fmt::format("sort {}", dtype_), rows, {rows->elementBytes, bytesOf(DType::Int32)},
                            sortVertex(dtype_, descending_)))
            .outputs;
    return {outputs[0], outputs[1]};
  }

  /// Odd-even transposition of pieces: each round sorts neighbouring pairs of them, and as many rounds as there are
  /// pieces sort the row. Equal elements never pass each other, so it is stable.
  SortedRows inPieces(const View& rows, std::int64_t piece) const {
    const std::int64_t length = rows->shape[1];
    const Tensor order = Tensor::fromInts({DType::Int32, {1, length}}, range(length));
    SortedRows state{rows, broadcast(constantView(order, order.shape(), "positions"), rows->shape)};
    for (const std::int64_t round : range(ceilDiv(length, piece))) {
      const std::int64_t first = round % 2 * piece, paired = (length - first) / (2 * piece) * 2 * piece;
      std::vector<SortedRows> parts;
      if (first > 0) parts.push_back(columns(state, 0, first));
      if (paired > 0) parts.push_back(eachRun(columns(state, first, paired), 2 * piece));
      if (const std::int64_t rest = length - first - paired; rest > 0) {
        parts.push_back(eachRun(columns(state, first + paired, rest), rest));
      }
      state = {joined(parts, &SortedRows::values), joined(parts, &SortedRows::positions)};
    }
    return state;
  }

 private:
  static SortedRows columns(const SortedRows& state, std::int64_t first, std::int64_t count) {
    return {sliceAxis(state.values, 1, first, count), sliceAxis(state.positions, 1, first, count)};
  }

  View joined(const std::vector<SortedRows>& parts, View SortedRows::* member) const {
    std::vector<View> views;
    for (const SortedRows& part : parts) views.push_back(part.*member);
    return kernels_.emitter.copyOf(concat(views, 1), kernels_.emitter.place(), "join");
  }

  /// Sorts each run of so many columns, and takes their positions along.
  SortedRows eachRun(const SortedRows& state, std::int64_t run) const {
    const std::int64_t runs = state.values->elements() / run;
    const SortedRows sorted = whole(reshape(state.values, {runs, run}));
    const View positions = lowerGather(kernels_, reshape(state.positions, {runs, run, 1}), sorted.positions,
                                       {DType::Int32, DType::Int32, run, false});
    return {reshape(sorted.values, state.values->shape), reshape(positions, state.values->shape)};
  }

  KernelLowering& kernels_;
  DType dtype_;
  bool descending_;
};

}  // namespace

View lowerScan(KernelLowering& kernels, OpKind combiner, const View& x, DType dtype) {
  const std::int64_t rows = x->shape[0], length = x->shape[1],
                     longest = longestRow(kernels, 2 * bytesOf(accumulatorOf(dtype)));
  if (length <= longest) {
    return kernels.emit(rowKernel(fmt::format("scan {}", dtype), x, {x->elementBytes}, scanVertex(combiner, dtype)))
        .outputs[0];
  }
  // Each piece is scanned by itself, and then combined with the total of the pieces before it.
  const DType wide = accumulatorOf(dtype);
  const Tensor identity = identityOf(combiner, wide);
  const std::int64_t piece =
                         std::clamp<std::int64_t>(ceilDiv(x->elements(), kernels.emitter.tiles().count), 16, longest),
                     pieces = ceilDiv(length, piece);
  const View padded = pad(converted(kernels, x, dtype, wide), identity, {0, 0}, {0, pieces * piece - length}, {0, 0});
  const View within = lowerScan(kernels, combiner, reshape(padded, {rows * pieces, piece}), wide);
  const View totals = lowerScan(kernels, combiner, reshape(sliceAxis(within, 1, piece - 1, 1), {rows, pieces}), wide);
  const View before =
      reshape(pad(sliceAxis(totals, 1, 0, pieces - 1), identity, {0, 1}, {0, 0}, {0, 0}), {rows * pieces, 1});
  const View prefixes = combined(kernels, {combiner, wide, wide}, {within, broadcast(before, within->shape)});
  return sliceAxis(reshape(converted(kernels, prefixes, wide, dtype), padded->shape), 1, 0, length);
}

std::vector<View> lowerSort(KernelLowering& kernels, const View& x, DType dtype, bool descending) {
  const Sorter sorter(kernels, dtype, descending);
  const std::int64_t length = x->shape[1], piece = longestRow(kernels, 2 * x->elementBytes + bytesOf(DType::Int32)) / 2;
  const bool needsPieces = length > 2 * piece && length <= mostTurns * piece;
  const SortedRows sorted = needsPieces ? sorter.inPieces(x, piece) : sorter.whole(x);
  return {sorted.values, sorted.positions};
}

}  // namespace tilestep::emu
