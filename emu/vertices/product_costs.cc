// The ways in which a tile can do its block of a product. Overheads are the estimates of PopLibs 3.4 for its own
// vertices, unless they are marked as fitted or assumed.

#include "emu/vertices/product_costs.h"

#include <algorithm>

#include "emu/vertices/costs.h"

namespace tilestep::emu {
namespace {

/// bfloat16 is widened on the way in. Integers and float64 are left to the workers' own instructions.
bool runsOnAmp(DType dtype) { return isFloat(dtype) && dtype != DType::Float64; }

/// The type in which the vector unit takes an operand, and the matrix unit of a chip without float8.
DType widenedToHalf(DType dtype) { return isFloat8(dtype) ? DType::Float16 : dtype; }

/// The matrix unit, as it is set up for one type of product.
struct Amp {
  Amp(const Target& target, const Contraction& contraction) {
    const Target::Amp& rates = target.amp;
    const DType given = contraction.operandType;
    dtype = rates.float8MacsPerCycle > 0 ? given : widenedToHalf(given);
    if (isFloat8(dtype)) {
      macsPerCycle = rates.float8MacsPerCycle;
      block.in = 32;
    } else if (dtype == DType::Float16) {
      const bool isMixed = contraction.partialsType != DType::Float16 && !isFloat8(given);
      macsPerCycle = isMixed ? rates.mixedMacsPerCycle : rates.float16MacsPerCycle;
      block.in = 16;
    } else {
      macsPerCycle = rates.float32MacsPerCycle;
      block.in = 8;
      isSingle = true;
    }
    block.out = ceilDiv(macsPerCycle * (isSingle ? 8 : 4), block.in);
    issuesPerRow = ceilDiv(block.in * block.out, macsPerCycle);
    load = cyclesToMove(Bytes{block.in * block.out * bytesOf(dtype)}, rates.weightBytesPerCycle);
  }

  DType dtype;
  bool isSingle = false;
  std::int64_t macsPerCycle;
  AmpBlock block{};
  std::int64_t issuesPerRow;
  Cycles load;  ///< Of one block of weights.
};

class ProductPricer {
 public:
  ProductPricer(const Worker& worker, const Contraction& spec, const ProductBlock& size)
      : worker_(worker),
        target_(worker.target),
        spec_(spec),
        size_(size),
        amp_(worker.target, spec),
        lanesType_(widenedToHalf(spec.operandType)),
        rows_(size.batch * size.field),
        inner_(size.in * size.taps),
        results_(size.groups * rows_ * size.out) {}

  std::pair<ProductMethod, VertexCost> cheapest() const {
    std::pair best{ProductMethod::MatrixVector, costBy(ProductMethod::MatrixVector)};
    const auto consider = [&](ProductMethod method) {
      if (const VertexCost cost = costBy(method); cost.total(target_) < best.second.total(target_)) {
        best = {method, cost};
      }
    };
    consider(ProductMethod::Vector);
    if (runsOnAmp(spec_.operandType)) consider(ProductMethod::Matrix);
    if (lanesType_ == DType::Float16 && size_.in == 1 && size_.taps > 1) consider(ProductMethod::Depthwise);
    return best;
  }

  VertexCost costBy(ProductMethod method) const {
    VertexCost cost = method == ProductMethod::Matrix         ? onMatrixUnit()
                      : method == ProductMethod::Depthwise    ? depthwise()
                      : method == ProductMethod::MatrixVector ? dotProducts()
                                                              : acrossResults();
    if (isFloat8(spec_.operandType) && (method != ProductMethod::Matrix || !isFloat8(amp_.dtype))) {
      cost.workerIssues += castIssues + vectors(DType::Float16, size_.groups * (rows_ * size_.in + size_.out * inner_));
    }
    const Issues resultVectors = vectors(spec_.resultType, results_);
    if (spec_.partialsType != spec_.resultType) cost.workerIssues += castIssues + 2 * resultVectors;
    // Assumed: a result is scaled and added to on its way to memory.
    cost.workerIssues += ((spec_.scale != 1 ? 1 : 0) + (spec_.addend ? 1 : 0)) * resultVectors;
    return cost;
  }

 private:
  /// To start a pass that casts.
  static constexpr std::int64_t castIssues = 39;
  /// Fitted, so that one float16 block of N rows takes the 4N + 330 cycles that tessellate-ipu measured.
  static constexpr Cycles ampVertexCycles{12};

  Issues shared(std::int64_t work) const { return worker_.share(work); }
  Issues vectors(DType dtype, std::int64_t elements) const { return vectorsOf(worker_, dtype, elements); }

  VertexCost cheaper(VertexCost one, VertexCost other) const {
    return other.total(target_) < one.total(target_) ? other : one;
  }

  /// Either operand can be the one that is held as weights. A window is either walked, or first unfolded into more
  /// input channels by a rearranging copy. One that has a single position is flat as it is.
  VertexCost onMatrixUnit() const {
    constexpr std::int64_t issuesPerCopy = 5;  // 1.25 cycles for each float16 element.
    VertexCost flat = cheaper(streamed(rows_, size_.out), streamed(size_.out, rows_));
    if (size_.taps == 1 || size_.field == 1) return flat;
    const Bytes unfolded{size_.groups * rows_ * inner_ * bytesOf(amp_.dtype)};
    flat.workerIssues += shared(issuesPerCopy * ceilDiv(unfolded, target_.tile.copyBytesPerCycle));
    return cheaper(flat, walked());
  }

  /// For each block of weights the supervisor loads them and restarts the workers, which stream the rows past.
  VertexCost streamed(std::int64_t rows, std::int64_t columns) const {
    constexpr Cycles inGroupCycles{33}, blockCycles{25};
    const std::int64_t inGroups = ceilDiv(inner_, amp_.block.in), outGroups = ceilDiv(columns, amp_.block.out);
    const Issues stream = shared(rows) * amp_.issuesPerRow;
    // In float32 the first pass cannot start from zeros that are not in memory.
    const Issues issues = amp_.isSingle ? inGroups * (22 + stream) + 2 + stream : inGroups * (19 + stream);
    return {ampVertexCycles + size_.groups * inGroups * (inGroupCycles + outGroups * (blockCycles + amp_.load)),
            size_.groups * outGroups * issues};
  }

  /// One pass for each block of weights and each tap. Up to four rows of the window share a block that their channels
  /// would not fill.
  VertexCost walked() const {
    // Fitted to PopLibs' 3 x 3 convolutions. Its own figure is 16, but it has ways of making lines longer.
    constexpr std::int64_t lineIssues = 6;
    const std::int64_t height = size_.window[0];
    std::int64_t depth = height * ceilDiv(size_.in, amp_.block.in);
    for (const std::int64_t together : {2, 4}) {
      depth = std::min(depth, ceilDiv(height, together) * ceilDiv(size_.in * together, amp_.block.in));
    }
    const std::int64_t passes = size_.groups * depth * (size_.taps / height) * ceilDiv(size_.out, amp_.block.out);
    return overImage(passes, lineIssues, amp_.issuesPerRow);
  }

  /// Each pass loads weights and goes over all positions. A worker starts afresh on each line of the image, or part of
  /// one. Workers take whole lines, equal parts of lines, or equal runs of positions.
  VertexCost overImage(std::int64_t passes, std::int64_t perLine, std::int64_t perPosition) const {
    constexpr Cycles vertexCycles = ampVertexCycles + 115_cycles, passCycles{30};
    constexpr std::int64_t zeroIssues = 26, passIssues = 18;
    const std::int64_t width = std::ranges::max(size_.positions), lines = rows_ / width;
    const Issues run = shared(rows_);
    const std::int64_t part = ceilDiv(width, std::max<std::int64_t>(1, target_.tile.busyWorkers() / lines));
    const Issues issues = std::min(shared(lines) * (perLine + part * perPosition),
                                   (run.inPiecesOf(width) + 1) * perLine + run * perPosition);
    const Issues zeroing = zeroIssues + vectors(spec_.partialsType, results_);
    return {vertexCycles + passes * (passCycles + amp_.load), zeroing + passes * (passIssues + issues)};
  }

  /// The matrix unit's mode for slim convolutions: an issue applies 4 taps of a row of the window to 4 channels at one
  /// position. The overheads of the vertex and of each pass are assumed to be those of a walked window.
  VertexCost depthwise() const {
    constexpr std::int64_t tapsAtOnce = 4, lineIssues = 20;
    const std::int64_t width = size_.window.back(), taps = spec_.dilations.back() == 1 ? tapsAtOnce : 1;
    const std::int64_t passes =
        ceilDiv(size_.groups * size_.out, depthwiseChannels) * size_.in * (size_.taps / width) * ceilDiv(width, taps);
    const std::int64_t perPosition = spec_.strides.back() * (spec_.partialsType == DType::Float16 ? 1 : 2);
    return overImage(passes, lineIssues, perPosition);
  }

  /// Each result is a dot product of its own, at a vector an issue. There are no weights to load and no padding.
  VertexCost dotProducts() const {
    constexpr std::int64_t issuesPerResult = 14;
    const std::int64_t each = ceilDiv(inner_, lanesOf(lanesType_));
    return {supervisorCycles, setUpIssues + shared(results_) * (issuesPerResult + each)};
  }

  /// Each lane of a vector sums another result, at two issues a term.
  VertexCost acrossResults() const {
    constexpr std::int64_t issuesPerWindowRow = 13;
    const std::int64_t windowRows = size_.taps == 1 ? 1 : size_.taps / size_.window.back();
    return {supervisorCycles,
            setUpIssues + vectors(lanesType_, results_) * (2 * inner_ + issuesPerWindowRow * windowRows)};
  }

  Worker worker_;
  const Target& target_;
  const Contraction& spec_;
  const ProductBlock& size_;
  Amp amp_;
  DType lanesType_;
  std::int64_t rows_;
  std::int64_t inner_;
  std::int64_t results_;
};

}  // namespace

AmpBlock ampBlockOf(const Target& target, const Contraction& contraction) { return Amp(target, contraction).block; }

ProductMethod cheapestMethod(const Target& target, const Contraction& contraction, const Shape& block) {
  return ProductPricer(target, contraction, ProductBlock(block)).cheapest().first;
}

VertexCost productCost(const Worker& worker, const Contraction& contraction, const ProductBlock& block) {
  const ProductPricer pricer(worker, contraction, block);
  return contraction.method ? pricer.costBy(*contraction.method) : pricer.cheapest().second;
}

std::int64_t peakMacsPerCycle(const Target& target, const Contraction& contraction) {
  const DType dtype = contraction.operandType;
  return std::max(runsOnAmp(dtype) ? Amp(target, contraction).macsPerCycle : 0, lanesOf(widenedToHalf(dtype)));
}

}  // namespace tilestep::emu
