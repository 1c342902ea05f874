// The exchange is static, so run-time indices go to every tile that might hold their rows.

#include "emu/lower/block_search.h"
#include "emu/lower/primitives.h"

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
                  std::optional<OpKind> combiner, bool isDataExpendable) {
  constexpr std::int64_t b = 0, n = 1, w = 2;
  const View &data = operands[0], &indices = operands[1];
  const std::int64_t count = indices->shape[1];
  const AxisAccess all{.halo = count - 1};
  return kernels
      .emit({.key = fmt::format("scatter {} {} {} {}", indexing.dataType, indices->elementBytes, count,
                                combiner.has_value()),
             .loops = data->shape,
             .grains = {1, 1, 1},
             .inputs = {{data, Access::byLoops({b, n, w})},
                        {indices, {{{.loop = b}, all}}},
                        {operands[2], {{{.loop = b}, all, {.loop = w}}}}},
             .outputBytes = {data->elementBytes},
             .vertex = scatterVertex(indexing, count, combiner),
             .expendable = isDataExpendable ? Ints{0} : Ints{},
             .updatesFirstInput = true})
      .outputs[0];
}

std::vector<View> lowerSort(KernelLowering& kernels, const View& x, DType dtype, bool descending) {
  return kernels
      .emit({.key = fmt::format("sort {}", dtype),
             .loops = x->shape,
             .grains = {1, wholeLoop},
             .inputs = {{x, Access::byLoops({0, 1})}},
             .outputBytes = {x->elementBytes, bytesOf(DType::Int32)},
             .vertex = sortVertex(dtype, descending)})
      .outputs;
}

}  // namespace tilestep::emu
