#include "emu/vertices/collective.h"

#include <cstring>
#include <utility>

#include "emu/vertices/costs.h"
#include "emu/vertices/function_costs.h"
#include "emu/vertices/workspace.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/elementwise.h"

namespace tilestep::emu {
namespace {

/// To find a piece and form its address; assumed.
constexpr std::int64_t issuesPerPiece = 6;

class PermutationVertex final : public Vertex {
 public:
  PermutationVertex(std::int64_t pieces, Bytes pieceBytes, std::function<Ints(std::int64_t)> sources, bool isUndone)
      : pieces_(pieces), pieceBytes_(pieceBytes), sources_(std::move(sources)), isUndone_(isUndone) {}

  std::string name() const override { return "permute"; }

  /// It follows the permutation's cycles through registers, so each word is moved once.
  VertexCost cost(const Worker& worker, const Shape& /*block*/) const override {
    return copyCost(worker, pieces_ * (issuesPerPiece + ceilDiv(pieceBytes_, worker.target.tile.copyBytesPerCycle)));
  }

  void run(const VertexCall& call) const override {
    std::int32_t replica = 0;
    std::memcpy(&replica, call.inputs[1], sizeof replica);
    Workspace workspace;
    const std::int64_t length = pieceBytes_.count();
    std::byte* const before = workspace.take(DType::UInt8, pieces_ * length);
    std::memcpy(before, call.inputs[0], pieces_ * length);
    for (std::int64_t piece = 0; const std::int64_t source : sources_(replica)) {
      const auto [from, to] = isUndone_ ? std::pair(piece, source) : std::pair(source, piece);
      std::memcpy(call.outputs[0] + to * length, before + from * length, length);
      ++piece;
    }
  }

 private:
  std::int64_t pieces_;
  Bytes pieceBytes_;
  std::function<Ints(std::int64_t)> sources_;
  bool isUndone_;
};

class FoldVertex final : public Vertex {
 public:
  FoldVertex(OpKind combiner, DType dtype, std::int64_t pieceElements, std::vector<Fold> folds)
      : combiner_(combiner), dtype_(dtype), length_(pieceElements), folds_(std::move(folds)) {
    for (const Fold& fold : folds_) {
      terms_ += std::ssize(fold.others);
      scalings_ += (fold.own.weight != 1 ? 1 : 0) + (fold.divisor != 1 ? 1 : 0);
      for (const Fold::Term& term : fold.others) scalings_ += term.weight != 1 ? 1 : 0;
    }
  }

  std::string name() const override { return fmt::format("combine({})", nameOf(combiner_)); }
  std::int64_t flopsPerIteration() const override { return isFloat(dtype_) ? (terms_ + scalings_) * length_ : 0; }

  /// Each term costs what the elementwise function does, and each scaling one more issue for a vector.
  VertexCost cost(const Worker& worker, const Shape& /*block*/) const override {
    const FunctionCost each = costOf({combiner_, dtype_, dtype_});
    return {supervisorCycles, each.setUp + vectorsOf(worker, dtype_, terms_ * length_) * each.alone +
                                  vectorsOf(worker, dtype_, scalings_ * length_)};
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const DType wide = accumulatorOf(dtype_);
    const std::int64_t pieceBytes = length_ * bytesOf(dtype_);
    std::byte* const total = workspace.take(wide, length_);
    std::byte* const next = workspace.take(wide, length_);
    std::byte* const number = workspace.take(wide, length_);
    const auto scale = [&](std::byte* values, OpKind kind, double by) {
      if (by == 1) return;
      convertElements(DType::Float64, &by, wide, number, 1);
      for (std::int64_t i = 1; i < length_; ++i) std::memcpy(number + i * bytesOf(wide), number, bytesOf(wide));
      ElementwiseFunction{kind, wide, wide}.apply({values, number}, values, length_);
    };
    const auto load = [&](const std::byte* pieces, Fold::Term term, std::byte* into) {
      convertElements(dtype_, pieces + term.piece * pieceBytes, wide, into, length_);
      scale(into, OpKind::Mul, term.weight);
    };
    for (const Fold& fold : folds_) {
      load(call.inputs[0], fold.own, total);
      for (const Fold::Term& term : fold.others) {
        load(call.inputs[1], term, next);
        combineInto(combiner_, wide, total, next, length_);
      }
      scale(total, OpKind::Div, fold.divisor);
      storeRounded(call, wide, total, dtype_, call.outputs[0] + fold.own.piece * pieceBytes, length_);
    }
  }

 private:
  OpKind combiner_;
  DType dtype_;
  std::int64_t length_;
  std::vector<Fold> folds_;
  std::int64_t terms_ = 0;
  std::int64_t scalings_ = 0;
};

}  // namespace

std::shared_ptr<const Vertex> permutationVertex(std::int64_t pieces, Bytes pieceBytes,
                                                std::function<Ints(std::int64_t)> sources, bool isUndone) {
  return std::make_shared<PermutationVertex>(pieces, pieceBytes, std::move(sources), isUndone);
}

std::shared_ptr<const Vertex> foldVertex(OpKind combiner, DType dtype, std::int64_t pieceElements,
                                         std::vector<Fold> folds) {
  return std::make_shared<FoldVertex>(combiner, dtype, pieceElements, std::move(folds));
}

}  // namespace tilestep::emu
