// Sort and top-k. Rows are cut into pieces, which are sorted on their tiles and then merged by a bitonic network whose
// wires carry whole pieces. Once a sorted run holds all that is wanted, each merge drops its upper half.

#include <algorithm>
#include <limits>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {
namespace {

/// Up to this many pieces to a tile, a finer cut may still even out their loads.
constexpr std::int64_t mostPiecesPerTile = 4;

/// One step of the network, which merges each piece with the one `distance` after it.
struct Merge {
  std::int64_t distance;
  bool joinsRuns;  ///< The second run of each pair is taken backwards.
  bool keepsBoth;  ///< Otherwise only the first half of each merged pair goes on.
};

class Network {
 public:
  /// `pieces` to a row is a power of two.
  Network(const View& x, Sorting sorting, std::int64_t pieces, std::int64_t wanted)
      : sorting_(sorting), rows_(x->shape[0]), wanted_(wanted) {
    sorting_.pieces = pieces;
    sorting_.length = ceilDiv(x->shape[1], pieces);
    const std::int64_t missing = pieces * sorting_.length - x->shape[1];
    padded_ = reshape(pad(x, lastKey(), {0, 0}, {0, missing}, {0, 0}), {rows_ * pieces, sorting_.length});
    for (std::int64_t run = 1; run < pieces;) {
      const bool keepsBoth = run * width() < wanted;
      merges_.push_back({run, true, keepsBoth});
      for (std::int64_t distance = run / 2; distance > 0; distance /= 2) merges_.push_back({distance, false, true});
      run *= keepsBoth ? 2 : 1;
      pieces /= keepsBoth ? 1 : 2;
    }
  }

  /// Whether some step does not fit, and then the cycles.
  std::pair<bool, double> estimate(KernelLowering& kernels) const {
    std::pair<bool, double> total{false, 0};
    const auto add = [&](const Kernel& kernel) {
      const auto& plan = kernels.plan(kernel);
      total = {total.first || !plan.fits, total.second + plan.cycles};
    };
    add(firstKernel());
    std::int64_t pieces = padded_->shape[0];
    for (const Merge& merge : merges_) {
      const View keys = constantView(lastKey(), {pieces / 2, width()}),
                 positions = constantView(Tensor::scalar(DType::Int32, 0), keys->shape);
      add(mergeKernel(merge, {keys, keys, positions, positions}));
      pieces /= merge.keepsBoth ? 1 : 2;
    }
    return total;
  }

  std::vector<View> emit(KernelLowering& kernels) const {
    std::vector<View> state = kernels.emit(firstKernel()).outputs;
    for (const Merge& merge : merges_) {
      const std::int64_t pairs = state[0]->shape[0] / 2, groups = pairs / merge.distance;
      std::vector<View> halves;
      for (const View& view : state) {
        const View paired = reshape(view, {groups, 2, merge.distance, width()});
        View second = sliceAxis(paired, 1, 1, 1);
        if (merge.joinsRuns) second = sliceAxis(second, 2, merge.distance - 1, merge.distance, -1);
        for (const View& half : {sliceAxis(paired, 1, 0, 1), second}) halves.push_back(reshape(half, {pairs, width()}));
      }
      state = kernels.emit(mergeKernel(merge, halves)).outputs;
      if (!merge.keepsBoth) continue;
      for (View& view : state) {
        view =
            reshape(transpose(reshape(view, {groups, merge.distance, 2, width()}), {0, 2, 1, 3}), {2 * pairs, width()});
      }
    }
    for (View& view : state) view = sliceAxis(reshape(view, {rows_, view->elements() / rows_}), 1, 0, wanted_);
    return state;
  }

 private:
  /// Of a sorted piece.
  std::int64_t width() const { return std::min(sorting_.length, wanted_); }

  /// Ties go by position, so padding with this comes after every element.
  Tensor lastKey() const {
    if (sorting_.descending) return identityOf(OpKind::Max, sorting_.dtype);
    return isFloat(sorting_.dtype) ? Tensor::scalar(sorting_.dtype, std::numeric_limits<double>::quiet_NaN())
                                   : identityOf(OpKind::Min, sorting_.dtype);
  }

  Kernel kernelOf(std::shared_ptr<const Vertex> vertex, const std::vector<View>& operands, std::int64_t kept) const {
    const Shape& shape = operands[0]->shape;
    Kernel kernel{.key = fmt::format("{} {} {}", vertex->name(), sorting_.dtype, shape[1]),
                  .loops = {shape[0], kept},
                  .grains = {1, wholeLoop},
                  .outputBytes = {bytesOf(sorting_.dtype), bytesOf(DType::Int32)},
                  .vertex = std::move(vertex)};
    for (const View& operand : operands) kernel.inputs.push_back({operand, {{{.loop = 0}, {.halo = shape[1] - 1}}}});
    return kernel;
  }

  Kernel firstKernel() const { return kernelOf(sortVertex(sorting_), {padded_}, width()); }

  Kernel mergeKernel(const Merge& merge, const std::vector<View>& halves) const {
    return kernelOf(mergeVertex({sorting_.dtype, sorting_.descending, width()}), halves,
                    merge.keepsBoth ? 2 * width() : width());
  }

  Sorting sorting_;
  std::int64_t rows_;
  std::int64_t wanted_;
  View padded_;
  std::vector<Merge> merges_;
};

}  // namespace

std::vector<View> lowerSort(KernelLowering& kernels, const View& x, DType dtype, bool descending, std::int64_t wanted) {
  const std::int64_t mostPieces =
      std::min(x->shape[1], mostPiecesPerTile * kernels.emitter.tiles().count / x->shape[0]);
  Network best(x, {dtype, descending}, 1, wanted);
  std::pair<bool, double> lowest = best.estimate(kernels);
  for (std::int64_t pieces = 2; pieces <= mostPieces; pieces *= 2) {
    const Network network(x, {dtype, descending}, pieces, wanted);
    if (const auto estimate = network.estimate(kernels); estimate < lowest) {
      lowest = estimate;
      best = network;
    }
  }
  return best.emit(kernels);
}

}  // namespace tilestep::emu
