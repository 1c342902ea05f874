// The exchange is static, so run-time indices go to every tile that might hold their rows.

#include <algorithm>

#include "emu/lower/primitives/primitives.h"

namespace tilestep::emu {

View lowerGather(KernelLowering& kernels, const View& data, const View& indices, Indexing indexing) {
  constexpr std::int64_t n = 0, b = 1, i = 2, w = 3;
  const auto vertex = gatherVertex(indexing);
  const KernelResult result =
      kernels.emit({.key = fmt::format("gather {} {}", data->elementBytes, indices->elementBytes),
                    .loops = {data->shape[1], data->shape[0], indices->shape[1], data->shape[2]},
                    .grains = {1, 1, 1, 1},
                    .reducedLoops = 1,
                    .isExact = true,
                    .inputs = {{data, Access::byLoops({b, n, w})}, {indices, Access::byLoops({b, i})}},
                    .outputBytes = {data->elementBytes},
                    .partialBytes = data->elementBytes,
                    .vertex = vertex,
                    .partialVertex = vertex});
  // One tile found each row, and the others left zero bits.
  const DType bits = bitsTypeOf(indexing.dataType);
  return withoutPartials(kernels, result, OpKind::Or, bits, bits);
}

View lowerScatter(KernelLowering& kernels, const std::vector<View>& operands, Indexing indexing,
                  std::optional<OpKind> combiner, DType updateType, bool isDataExpendable) {
  View data = operands[0];
  const auto kernelFor = [&](std::int64_t first, std::int64_t count) {
    constexpr std::int64_t b = 0, n = 1, w = 2;
    const View indices = sliceAxis(operands[1], 1, first, count), updates = sliceAxis(operands[2], 1, first, count);
    const AxisAccess all{.halo = count - 1};
    return Kernel{.key = fmt::format("scatter {} {} {} {} {}", indexing.dataType, updateType, indices->elementBytes,
                                     count, combiner.has_value()),
                  .loops = data->shape,
                  .grains = {1, 1, 1},
                  .inputs = {{data, Access::byLoops({b, n, w})},
                             {indices, {{{.loop = b}, all}}},
                             {updates, {{{.loop = b}, all, {.loop = w}}}}},
                  .outputBytes = {data->elementBytes},
                  .vertex = scatterVertex(indexing, count, combiner, updateType),
                  .expendable = isDataExpendable || first > 0 ? Ints{0} : Ints{},
                  .updatesFirstInput = true};
  };
  // More updates than a tile can hold are applied in turns, which keeps their order.
  const std::int64_t total = operands[1]->shape[1];
  std::int64_t turns = 1;
  while (turns < std::min(total, mostTurns) && !kernels.plan(kernelFor(0, ceilDiv(total, turns))).fits) turns *= 2;
  const std::int64_t each = kernels.plan(kernelFor(0, ceilDiv(total, turns))).fits ? ceilDiv(total, turns) : total;
  // Later turns read the indices and updates again, so the data cannot be overwritten if they are views of it.
  const BufferId own = underRearrangements(data)->buffer;
  const auto readsData = [&](const View& view) { return std::ranges::count(buffersOf(view), own) > 0; };
  isDataExpendable = isDataExpendable && (each == total || !(readsData(operands[1]) || readsData(operands[2])));
  for (std::int64_t first = 0; first < total; first += each) {
    data = kernels.emit(kernelFor(first, std::min(each, total - first))).outputs[0];
  }
  return data;
}

}  // namespace tilestep::emu
