// Scan. Its vertex takes whole rows, so a row that is too long for a tile is worked on in pieces.

#include <algorithm>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {
namespace {

Kernel scanKernel(OpKind combiner, const View& rows, DType dtype) {
  return {.key = fmt::format("scan {}", dtype),
          .loops = rows->shape,
          .grains = {1, wholeLoop},
          .inputs = {{rows, Access::byLoops({0, 1})}},
          .outputBytes = {rows->elementBytes},
          .vertex = scanVertex(combiner, dtype)};
}

/// The longest row that leaves a tile room for other things, if each element takes this many bytes in all.
std::int64_t longestRow(const KernelLowering& kernels, std::int64_t bytesPerElement) {
  const Target::Tile& tile = kernels.emitter.device.target.tile;
  return std::max<std::int64_t>(16, tile.memoryBytes.count() / 4 / bytesPerElement);
}

View combined(KernelLowering& kernels, ElementwiseFunction function, const std::vector<View>& operands) {
  Fusion fusion;
  std::vector<Fusion::Term> terms;
  for (const View& operand : operands) terms.push_back(fusion.operand(operand, function.operandType));
  fusion.apply(function, terms);
  return fusion.emit(kernels, operands[0]->shape);
}

}  // namespace

View lowerScan(KernelLowering& kernels, OpKind combiner, const View& x, DType dtype) {
  const std::int64_t rows = x->shape[0], length = x->shape[1],
                     longest = longestRow(kernels, 2 * bytesOf(accumulatorOf(dtype)));
  // Few long rows would leave most workers idle. Pieces cost a few more steps, which this many elements pay for.
  constexpr std::int64_t worthCutting = 256;
  const std::int64_t workers = kernels.emitter.tiles().count * kernels.emitter.device.target.tile.busyWorkers();
  const bool leavesWorkersIdle = length > worthCutting && 4 * rows <= workers;
  if (length <= longest && !leavesWorkersIdle) return kernels.emit(scanKernel(combiner, x, dtype)).outputs[0];

  // Each piece is scanned by itself, and then combined with the total of the pieces before it.
  const DType wide = accumulatorOf(dtype);
  const Tensor identity = identityOf(combiner, wide);
  const std::int64_t piece = std::clamp<std::int64_t>(ceilDiv(x->elements(), workers), 16, longest),
                     pieces = ceilDiv(length, piece);
  const View padded = pad(converted(kernels, x, dtype, wide), identity, {0, 0}, {0, pieces * piece - length}, {0, 0});
  const View within = lowerScan(kernels, combiner, reshape(padded, {rows * pieces, piece}), wide);
  const View totals = lowerScan(kernels, combiner, reshape(sliceAxis(within, 1, piece - 1, 1), {rows, pieces}), wide);
  const View before =
      reshape(pad(sliceAxis(totals, 1, 0, pieces - 1), identity, {0, 1}, {0, 0}, {0, 0}), {rows * pieces, 1});
  const View prefixes = combined(kernels, {combiner, wide, wide}, {within, broadcast(before, within->shape)});
  return sliceAxis(reshape(converted(kernels, prefixes, wide, dtype), padded->shape), 1, 0, length);
}

}  // namespace tilestep::emu
