// Their costs are those of the worst case, because the schedule is static.

#include <algorithm>
#include <bit>
#include <cstring>

#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/numerics/reduce.h"
#include "ir/numerics/scalar_functions.h"
#include "ir/numerics/scalar_types.h"

namespace tilestep::emu {
namespace {

/// PopLibs' estimate to compare and swap float keys with their indices. That the workers share them evenly is assumed.
VertexCost costOfComparisons(const Worker& worker, std::int64_t comparisons) {
  constexpr std::int64_t issuesPerComparison = 11;
  return {supervisorCycles, setUpIssues + worker.share(comparisons) * issuesPerComparison};
}

class SortVertex final : public Vertex {
 public:
  explicit SortVertex(Sorting sorting) : sorting_(sorting) {}

  std::string name() const override { return "sort"; }

  /// A merge sort whose runs stop growing at the length that is kept. The passes after that halve the data, and so
  /// come to one more.
  VertexCost cost(const Worker& worker, const Shape& block) const override {
    const auto passes = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(block[1] - 1))) +
                        (block[1] < sorting_.length ? 1 : 0);
    return costOfComparisons(worker, block[0] * sorting_.length * passes);
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const auto& [dtype, descending, length, pieces] = sorting_;
    const DType wide = accumulatorOf(dtype);
    const std::int64_t rows = call.box.size[0], kept = call.box.size[1], width = bytesOf(dtype);
    const std::byte* const keys = workspace.converted(dtype, call.inputs[0], wide, rows * length);
    auto* const order = reinterpret_cast<std::int32_t*>(workspace.take(DType::Int32, length));
    auto* const positions = reinterpret_cast<std::int32_t*>(call.outputs[1]);
    for (std::int64_t row = 0; row < rows; ++row) {
      sortPositions(wide, keys + row * length * bytesOf(wide), order, length, descending);
      const std::int64_t first = (call.box.start[0] + row) % pieces * length;
      for (std::int64_t i = 0; i < kept; ++i) {
        std::memcpy(call.outputs[0] + (row * kept + i) * width, call.inputs[0] + (row * length + order[i]) * width,
                    width);
        positions[row * kept + i] = static_cast<std::int32_t>(first + order[i]);
      }
    }
  }

 private:
  Sorting sorting_;
};

class MergeVertex final : public Vertex {
 public:
  explicit MergeVertex(Sorting sorting) : sorting_(sorting) {}

  std::string name() const override { return "merge"; }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    return costOfComparisons(worker, product(block));
  }

  void run(const VertexCall& call) const override {
    visitNative(accumulatorOf(sorting_.dtype), [&]<class Key> { merge<Key>(call); });
  }

 private:
  template <class Key>
  void merge(const VertexCall& call) const {
    Workspace workspace;
    const DType dtype = sorting_.dtype;
    const std::int64_t rows = call.box.size[0], kept = call.box.size[1], length = sorting_.length,
                       width = bytesOf(dtype);
    std::array<const Key*, 2> keys{};
    std::array<const std::int32_t*, 2> positions{};
    for (const std::size_t side : {0, 1}) {
      keys[side] = reinterpret_cast<const Key*>(
          workspace.converted(dtype, call.inputs[side], accumulatorOf(dtype), rows * length));
      positions[side] = reinterpret_cast<const std::int32_t*>(call.inputs[2 + side]);
    }
    const auto precedes = [&](Key a, Key b) {
      if (sorting_.descending) std::swap(a, b);
      return a < b || (scalar::isNan(b) && !scalar::isNan(a));
    };
    for (std::int64_t row = 0; row < rows; ++row) {
      std::array<std::int64_t, 2> next{row * length, row * length};
      const auto takesSecond = [&, end = (row + 1) * length] {
        if (next[0] == end || next[1] == end) return next[0] == end;
        const Key a = keys[0][next[0]], b = keys[1][next[1]];
        return precedes(b, a) || (!precedes(a, b) && positions[1][next[1]] < positions[0][next[0]]);
      };
      for (std::int64_t i = row * kept; i < (row + 1) * kept; ++i) {
        const std::size_t side = takesSecond() ? 1 : 0;
        std::memcpy(call.outputs[0] + i * width, call.inputs[side] + next[side] * width, width);
        reinterpret_cast<std::int32_t*>(call.outputs[1])[i] = positions[side][next[side]++];
      }
    }
  }

  Sorting sorting_;
};

}  // namespace

std::shared_ptr<const Vertex> sortVertex(Sorting sorting) { return std::make_shared<SortVertex>(sorting); }

std::shared_ptr<const Vertex> mergeVertex(Sorting sorting) { return std::make_shared<MergeVertex>(sorting); }

}  // namespace tilestep::emu
