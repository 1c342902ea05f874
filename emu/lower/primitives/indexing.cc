// The exchange is static, so run-time indices go to every tile that might hold their rows. Indices that are
// known now make views instead.

#include <algorithm>

#include "emu/lower/primitives/primitives.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

/// Each run of consecutive rows takes messages of its own, so a long irregular table is better left to a vertex.
constexpr std::int64_t mostRuns = 4096;
/// The most updates to one row that are added up from views.
constexpr std::size_t mostKnownUpdates = 16;

std::int64_t runsIn(const Ints& indices) {
  std::int64_t runs = 1;
  for (std::size_t i = 1; i < indices.size(); ++i) runs += indices[i] == indices[i - 1] + 1 ? 0 : 1;
  return runs;
}

/// The indices, if they are constant, in range, in few runs, and the same for the whole batch.
std::optional<Ints> knownIndices(View indices, std::int64_t size) {
  const std::int64_t count = indices->shape[1];
  if (indices->kind == Kind::Broadcast && indices->inputs[0]->shape[1] == count) indices = indices->inputs[0];
  if (indices->kind == Kind::Reshape) indices = indices->inputs[0];
  if (indices->kind != Kind::Constant || !indices->value.isAvailable()) return {};
  Ints all = indices->value.toInts();
  if (!std::equal(all.begin() + count, all.end(), all.begin())) return {};
  all.resize(count);
  const auto [least, most] = std::ranges::minmax(all);
  return least >= 0 && most < size && runsIn(all) <= mostRuns ? std::optional(all) : std::nullopt;
}

/// Table j has the j-th update of each row, or `indices.size()` for a row that has fewer.
std::vector<Ints> updatesByRow(const Ints& indices, std::int64_t rows) {
  std::vector<Ints> tables;
  std::vector<std::size_t> seen(rows, 0);
  for (std::int64_t i = 0; i < std::ssize(indices) && tables.size() <= mostKnownUpdates; ++i) {
    const std::size_t turn = seen[indices[i]]++;
    if (turn == tables.size()) tables.emplace_back(rows, std::ssize(indices));
    tables[turn][indices[i]] = i;
  }
  return tables;
}

/// A scatter to most of the rows, as gathers of its updates. Null if the indices do not allow that.
View scatterByViews(KernelLowering& kernels, const std::vector<View>& operands, DType dtype,
                    std::optional<OpKind> combiner, DType updateType) {
  const View &data = operands[0], &updates = operands[2];
  const std::int64_t rows = data->shape[1];
  if (rows > mostRuns || 2 * updates->shape[1] < rows) return {};
  const std::optional<Ints> indices = knownIndices(operands[1], rows);
  if (!indices) return {};
  if (!combiner) {
    Ints sources = range(rows);
    for (const std::int64_t i : range(std::ssize(*indices))) sources[(*indices)[i]] = rows + i;
    return take(concat({data, updates}, 1), 1, sources);
  }
  const std::vector<Ints> tables = updatesByRow(*indices, rows);
  if (tables.size() > mostKnownUpdates) return {};
  // Adding a negative zero changes no bit.
  const Tensor identity =
      combiner == OpKind::Add ? Tensor::scalar(updateType, -0.0) : identityOf(*combiner, updateType);
  const View padded = pad(updates, identity, {0, 0, 0}, {0, 1, 0}, {0, 0, 0});
  const DType wide = accumulatorOf(dtype);
  Fusion fusion;
  Fusion::Term total = fusion.converted(fusion.operand(data, dtype), dtype, wide);
  for (const Ints& table : tables) {
    const Fusion::Term update = fusion.converted(fusion.operand(take(padded, 1, table), updateType), updateType, wide);
    total = fusion.apply({*combiner, wide, wide}, {total, update});
  }
  fusion.converted(total, wide, dtype);
  return fusion.emit(kernels, data->shape);
}

}  // namespace

View lowerGather(KernelLowering& kernels, const View& data, const View& indices, Indexing indexing) {
  if (const std::optional<Ints> known = knownIndices(indices, indexing.size)) return take(data, 1, *known);
  constexpr std::int64_t n = 0, b = 1, i = 2, w = 3;
  const auto vertex = gatherVertex(indexing);
  // One tile finds each row, and the others leave zero bits.
  const DType bits = bitsTypeOf(indexing.dataType);
  const KernelResult result =
      kernels.emit({.key = fmt::format("gather {} {}", data->elementBytes, indices->elementBytes),
                    .loops = {data->shape[1], data->shape[0], indices->shape[1], data->shape[2]},
                    .grains = {1, 1, 1, 1},
                    .reducedLoops = 1,
                    .isExact = true,
                    .inputs = {{data, Access::byLoops({b, n, w})}, {indices, Access::byLoops({b, i})}},
                    .outputBytes = {data->elementBytes},
                    .combination = combinationOf(OpKind::Or, bits, bits),
                    .vertex = vertex,
                    .partialVertex = vertex});
  return result.outputs[0];
}

View lowerScatter(KernelLowering& kernels, const std::vector<View>& operands, Indexing indexing,
                  std::optional<OpKind> combiner, DType updateType, bool isDataExpendable) {
  if (View result = scatterByViews(kernels, operands, indexing.dataType, combiner, updateType)) return result;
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
