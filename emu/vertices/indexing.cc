// Vertices whose addresses depend on values: gather and scatter. Their costs are assumed, and are those of the
// worst case, because the schedule is static.

#include <algorithm>
#include <bit>
#include <cstring>

#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/base/error.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/reduce.h"
#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep::emu {
namespace {

/// To load an index, test it against the tile's rows and form an address.
constexpr std::int64_t issuesPerIndex = 6;

/// Negative indices count as large ones.
TILESTEP_FOR_EACH_VECTOR_WIDTH
bool areAllBelow(const std::int64_t* indices, std::int64_t count, std::uint64_t limit) {
  std::uint64_t outside = 0;
  for (std::int64_t i = 0; i < count; ++i) outside |= static_cast<std::uint64_t>(indices[i]) >= limit ? 1 : 0;
  return outside == 0;
}

const std::int64_t* checkedIndices(const Indexing& indexing, const std::byte* given, std::int64_t count,
                                   Workspace& workspace) {
  const auto* const indices =
      reinterpret_cast<const std::int64_t*>(workspace.converted(indexing.indexType, given, DType::Int64, count));
  const auto isOutside = [&](std::int64_t index) { return index < 0 || index >= indexing.size; };
  if (indexing.strict && !areAllBelow(indices, count, indexing.size)) {
    throw Error("index {} is out of range for an axis of size {}", *std::find_if(indices, indices + count, isOutside),
                indexing.size);
  }
  return indices;
}

/// Calls `visit(position among the indices, row among this tile's)` for each index that the tile holds.
template <class Visitor>
void forEachHeldIndex(const Indexing& indexing, const std::byte* given, std::int64_t batches, std::int64_t count,
                      std::int64_t firstRow, std::int64_t rows, const Visitor& visit) {
  Workspace workspace;
  const std::int64_t* const indices = checkedIndices(indexing, given, batches * count, workspace);
  for (std::int64_t batch = 0, i = 0; batch < batches; ++batch) {
    for (const std::int64_t end = i + count; i < end; ++i) {
      if (indices[i] >= firstRow && indices[i] < firstRow + rows) visit(i, batch * rows + indices[i] - firstRow);
    }
  }
}

class GatherVertex final : public Vertex {
 public:
  explicit GatherVertex(Indexing indexing) : indexing_(indexing) {}

  std::string name() const override { return "gather"; }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    const std::int64_t copy =
        ceilDiv(Bytes{block[3] * bytesOf(indexing_.dataType)}, worker.target.tile.copyBytesPerCycle);
    return copyCost(worker, block[1] * block[2] * (issuesPerIndex + copy));
  }

  void run(const VertexCall& call) const override {
    const Shape& block = call.box.size;
    const std::int64_t rowBytes = block[3] * bytesOf(indexing_.dataType);
    if (block[1] == 1 && rowBytes <= 8 && std::has_single_bit<std::uint64_t>(rowBytes)) {
      visitWidth(rowBytes, [&]<class Bits> { gatherShortRows<Bits>(call); });
      return;
    }
    std::memset(call.outputs[0], 0, block[1] * block[2] * rowBytes);
    forEachHeldIndex(indexing_, call.inputs[1], block[1], block[2], call.box.start[0], block[0],
                     [&](std::int64_t position, std::int64_t row) {
                       std::memcpy(call.outputs[0] + position * rowBytes, call.inputs[0] + row * rowBytes, rowBytes);
                     });
  }

 private:
  /// With no branch on whether the tile holds a row, which the host could not foresee.
  template <class Bits>
  void gatherShortRows(const VertexCall& call) const {
    const std::byte* const rows = call.inputs[0];
    std::byte* const found = call.outputs[0];
    const std::int64_t first = call.box.start[0], count = call.box.size[2];
    const auto held = static_cast<std::uint64_t>(call.box.size[0]);
    Workspace workspace;
    const std::int64_t* const indices = checkedIndices(indexing_, call.inputs[1], count, workspace);
    Lookahead::Trail trail;
    for (std::int64_t i = 0; i < count; ++i) {
      if (i % 256 == 0) trail = call.lookahead->take(256, rows);
      trail.fetch();
      const std::uint64_t row = static_cast<std::uint64_t>(indices[i]) - first, mask = -std::uint64_t{row < held};
      Bits bits;
      std::memcpy(&bits, rows + (row & mask) * sizeof bits, sizeof bits);
      bits &= mask;
      std::memcpy(found + i * sizeof bits, &bits, sizeof bits);
    }
  }

  Indexing indexing_;
};

class ScatterVertex final : public Vertex {
 public:
  ScatterVertex(Indexing indexing, std::int64_t count, std::optional<OpKind> combiner, DType updateType)
      : indexing_(indexing), count_(count), combiner_(combiner), updateType_(updateType) {}

  std::string name() const override { return combiner_ ? fmt::format("scatter({})", nameOf(*combiner_)) : "scatter"; }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    const std::int64_t update =
        combiner_ ? 3 * ceilDiv(block[2], lanesOf(updateType_))
                  : ceilDiv(Bytes{block[2] * bytesOf(indexing_.dataType)}, worker.target.tile.copyBytesPerCycle);
    return copyCost(worker, block[0] * count_ * (issuesPerIndex + update));
  }

  void run(const VertexCall& call) const override {
    const Shape& block = call.box.size;
    std::vector<Hit> hits;
    forEachHeldIndex(indexing_, call.inputs[1], block[0], count_, call.box.start[1], block[1],
                     [&](std::int64_t position, std::int64_t row) { hits.push_back({row, position}); });
    if (combiner_) {
      combine(call, *combiner_, std::move(hits));
      return;
    }
    const std::int64_t rowBytes = block[2] * bytesOf(indexing_.dataType);
    for (const auto [row, position] : hits) {
      std::memcpy(call.outputs[0] + row * rowBytes, call.inputs[2] + position * rowBytes, rowBytes);
    }
  }

 private:
  struct Hit {
    std::int64_t row;
    std::int64_t position;
  };

  /// A row stays in the accumulators until its last update, so that it is rounded once.
  void combine(const VertexCall& call, OpKind combiner, std::vector<Hit> hits) const {
    std::ranges::stable_sort(hits, {}, &Hit::row);
    Workspace workspace;
    const DType dtype = indexing_.dataType, wide = accumulatorOf(dtype);
    const std::int64_t width = call.box.size[2];
    std::byte* const total = workspace.take(wide, width);
    std::byte* const update = workspace.take(wide, width);
    for (auto hit = hits.begin(); hit != hits.end();) {
      const std::int64_t row = hit->row;
      std::byte* const target = call.outputs[0] + row * width * bytesOf(dtype);
      convertElements(dtype, target, wide, total, width);
      for (; hit != hits.end() && hit->row == row; ++hit) {
        convertElements(updateType_, call.inputs[2] + hit->position * width * bytesOf(updateType_), wide, update,
                        width);
        combineInto(combiner, wide, total, update, width);
      }
      storeRounded(call, wide, total, dtype, target, width);
    }
  }

  Indexing indexing_;
  std::int64_t count_;
  std::optional<OpKind> combiner_;
  DType updateType_;
};

}  // namespace

std::shared_ptr<const Vertex> gatherVertex(Indexing indexing) { return std::make_shared<GatherVertex>(indexing); }

std::shared_ptr<const Vertex> scatterVertex(Indexing indexing, std::int64_t count, std::optional<OpKind> combiner,
                                            DType updateType) {
  return std::make_shared<ScatterVertex>(indexing, count, combiner, updateType);
}

}  // namespace tilestep::emu
