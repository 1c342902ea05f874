#include <algorithm>
#include <cstring>

#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/gemm.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {
namespace {

/// Cycles that the matrix unit takes for each row that streams past its weights (PopLibs).
Cycles ampCyclesPerRow(DType dtype) { return dtype == DType::Float16 ? 4_cycles : 8_cycles; }

std::int64_t ampMacsPerCycle(const Target& target, const Contraction& contraction) {
  if (contraction.operandType != DType::Float16) return target.amp.float32MacsPerCycle;
  return contraction.partialsType == DType::Float16 ? target.amp.float16MacsPerCycle : target.amp.mixedMacsPerCycle;
}

/// bfloat16 is widened on the way in. Integers and float64 are left to the workers' own instructions.
bool runsOnAmp(DType dtype) { return isFloat(dtype) && dtype != DType::Float64; }

/// A block of the loop nest (c, k..., n, g, o, y...).
struct Extents {
  explicit Extents(const Shape& block)
      : axes((block.size() - 4) / 2),
        window(&block[1], axes),
        positions(block.data() + 4 + axes, axes),
        in(block[0]),
        batch(block[1 + axes]),
        groups(block[2 + axes]),
        out(block[3 + axes]) {
    for (const std::int64_t size : window) taps *= size;
    for (const std::int64_t size : positions) field *= size;
  }

  std::size_t axes;
  std::span<const std::int64_t> window;
  std::span<const std::int64_t> positions;
  std::int64_t in;
  std::int64_t batch;
  std::int64_t groups;
  std::int64_t out;
  std::int64_t taps = 1;
  std::int64_t field = 1;
};

class ContractionVertex final : public Vertex {
 public:
  explicit ContractionVertex(Contraction contraction) : spec_(std::move(contraction)) {}

  std::string name() const override { return fmt::format("multiply-accumulate({})", spec_.operandType); }
  std::int64_t flopsPerIteration() const override { return 2; }

  std::int64_t peakRate(const Target& target) const override {
    return std::max(runsOnAmp(spec_.operandType) ? ampMacsPerCycle(target, spec_) : 0, lanesOf(spec_.operandType));
  }

  VertexCost cost(const Target& target, const Shape& block) const override {
    const Extents size(block);
    VertexCost cost = cheapestProduct(target, size);
    const std::int64_t vectors =
        vectorsPerWorker(target, spec_.resultType, size.batch * size.groups * size.out * size.field);
    // Partials that are wider than the result take a pass of their own to narrow, as in PopLibs.
    if (spec_.partialsType != spec_.resultType) cost.workerIssues += float16SetUpIssues + 2 * vectors;
    // A result is scaled and added to on its way to memory.
    cost.workerIssues += ((spec_.scale != 1 ? 1 : 0) + (spec_.addend ? 1 : 0)) * vectors;
    return cost;
  }

  /// The cheapest of the ways in which a tile can do its block.
  VertexCost cheapestProduct(const Target& target, const Extents& size) const {
    const std::int64_t rows = size.batch * size.field, inner = size.in * size.taps;
    VertexCost best = onVectorUnit(target, size.groups * rows * size.out, inner);
    const auto consider = [&](VertexCost other) { best = other.total(target) < best.total(target) ? other : best; };
    if (!runsOnAmp(spec_.operandType)) return best;

    // Either operand can be the one that is held as weights. A window is either walked tap by tap, or first unfolded
    // into more input channels by a copy.
    const std::int64_t unfolding =
        size.taps == 1
            ? 0
            : ceilDiv(Bytes{size.groups * rows * inner * bytesOf(spec_.operandType)}, target.tile.copyBytesPerCycle);
    consider(onAmp(target, size.groups * size.taps, {rows, size.in, size.out}, 0));
    consider(onAmp(target, size.groups, {rows, inner, size.out}, unfolding));
    consider(onAmp(target, size.groups, {size.out, inner, rows}, unfolding));
    return best;
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const Extents size(call.box.size);
    const DType wide = accumulatorOf(spec_.operandType);
    const std::int64_t width = bytesOf(wide), products = size.batch * size.groups;
    const GemmShape each{size.out, size.in * size.taps, size.field};
    const std::int64_t results = products * each.rows * each.columns;

    const std::byte* const weights =
        workspace.converted(spec_.operandType, call.inputs[1], wide, size.groups * each.rows * each.inner);
    const std::byte* const patches = unfold(size, call.inputs[0], workspace);
    std::byte* const sums = spec_.resultType == wide ? call.outputs[0] : workspace.take(wide, results);
    const bool hasHalfPartials = spec_.partialsType == DType::Float16;
    std::byte* const scratch = hasHalfPartials ? workspace.take(wide, each.rows * (halfRun + each.columns)) : nullptr;
    for (std::int64_t i = 0; i < products; ++i) {
      const std::byte* const lhs = weights + i % size.groups * each.rows * each.inner * width;
      const std::byte* const rhs = patches + i * each.inner * each.columns * width;
      std::byte* const result = sums + i * each.rows * each.columns * width;
      if (hasHalfPartials) {
        multiplyWithHalfPartials(call, each, lhs, rhs, result, scratch);
      } else {
        gemm(wide, each, lhs, rhs, result);
      }
    }
    scaleAndAdd(call, sums, results, workspace);
    if (spec_.resultType != wide) storeRounded(call, wide, sums, spec_.resultType, call.outputs[0], results);
  }

 private:
  /// The matrix unit sums this many float16 products exactly before it rounds into a partial.
  static constexpr std::int64_t halfRun = 16;

  /// For each block of weights the supervisor loads them and restarts the workers, which stream the rows past.
  /// One float16 block of N rows takes 4N + 330 cycles on silicon, dispatch included (tessellate-ipu). How the fixed
  /// part divides between the vertex and each block is fitted to PopLibs' matrix multiplications.
  VertexCost onAmp(const Target& target, std::int64_t products, GemmShape each, std::int64_t copyIssues) const {
    constexpr Cycles vertexCycles{78}, blockCycles{18};
    constexpr std::int64_t vertexIssues = 8, blockIssues = 12;
    const AmpBlock block = ampBlockOf(target, spec_);
    const std::int64_t blocks = products * ceilDiv(each.inner, block.in) * ceilDiv(each.columns, block.out);
    const Cycles load =
        cyclesToMove(Bytes{block.in * block.out * bytesOf(spec_.operandType)}, target.amp.weightBytesPerCycle);
    const std::int64_t stream =
        ceilDiv(each.rows, target.tile.workers) * ceilDiv(block.in * block.out, ampMacsPerCycle(target, spec_));
    return {vertexCycles + blocks * (blockCycles + load),
            vertexIssues + blocks * (blockIssues + stream) + ceilDiv(copyIssues, target.tile.workers)};
  }

  /// Each result is a dot product of its own: a vector of multiply-adds an issue, and a few more to finish it.
  VertexCost onVectorUnit(const Target& target, std::int64_t results, std::int64_t inner) const {
    constexpr std::int64_t issuesPerResult = 3;
    const std::int64_t lanes = lanesOf(spec_.operandType);
    const std::int64_t alongInner = ceilDiv(results, target.tile.workers) * (ceilDiv(inner, lanes) + issuesPerResult);
    const std::int64_t alongResults =
        vectorsPerWorker(target, spec_.operandType, results) * (2 * inner + issuesPerResult);
    return {supervisorCycles, setUpIssues + std::min(alongInner, alongResults)};
  }

  /// The sums are float32, since only products of 16-bit floats have such an epilogue.
  void scaleAndAdd(const VertexCall& call, std::byte* sums, std::int64_t count, Workspace& workspace) const {
    if (spec_.scale != 1) {
      for (float& sum : std::span(reinterpret_cast<float*>(sums), count)) sum *= static_cast<float>(spec_.scale);
    }
    if (!spec_.addend) return;
    const auto& [dtype, repeats] = *spec_.addend;
    const Shape block(call.box.size.begin() + 1 + std::ssize(spec_.strides), call.box.size.end());
    const std::byte* const terms = workspace.expanded(dtype, call.inputs[2], repeats, block);
    combineInto(OpKind::Add, DType::Float32, sums, workspace.converted(dtype, terms, DType::Float32, count), count);
  }

  /// The input's box, widened, as [n, g, c, k..., y...].
  const std::byte* unfold(const Extents& size, const std::byte* input, Workspace& workspace) const {
    std::array<StridedCopy::Loop, 2 * maxRank> loops;
    std::int64_t pitch = 1, field = 1, taps = 1;
    for (std::size_t axis = size.axes; axis-- > 0;) {
      loops.at(1 + size.axes + axis) = {size.positions[axis], pitch * spec_.strides[axis], field};
      loops.at(1 + axis) = {size.window[axis], pitch * spec_.dilations[axis], taps * size.field};
      pitch *= (size.positions[axis] - 1) * spec_.strides[axis] + (size.window[axis] - 1) * spec_.dilations[axis] + 1;
      field *= size.positions[axis];
      taps *= size.window[axis];
    }
    const std::int64_t planes = size.batch * size.groups * size.in;
    loops[0] = {planes, pitch, taps * field};
    const DType wide = accumulatorOf(spec_.operandType);
    input = workspace.converted(spec_.operandType, input, wide, planes * pitch);
    if (taps == 1 && pitch == field) return input;
    std::byte* const patches = workspace.take(wide, planes * taps * field);
    StridedCopy(bytesOf(wide), std::span(loops).first(1 + 2 * size.axes)).run(input, patches);
    return patches;
  }

  static void multiplyWithHalfPartials(const VertexCall& call, GemmShape shape, const std::byte* lhs,
                                       const std::byte* rhs, std::byte* result, std::byte* scratch) {
    constexpr std::int64_t width = sizeof(float);
    const std::int64_t count = shape.rows * shape.columns;
    std::byte* const part = scratch + shape.rows * halfRun * width;
    std::memset(result, 0, count * width);
    for (std::int64_t k = 0; k < shape.inner; k += halfRun) {
      const std::int64_t run = std::min(halfRun, shape.inner - k);
      StridedCopy(width, {shape.rows, run}, {shape.inner, 1}, {run, 1}).run(lhs + k * width, scratch);
      gemm(DType::Float32, {shape.rows, run, shape.columns}, scratch, rhs + k * shape.columns * width, part);
      combineInto(OpKind::Add, DType::Float32, result, part, count);
      storeRounded(call, DType::Float32, result, DType::Float16, part, count);
      convertElements(DType::Float16, part, DType::Float32, result, count);
    }
  }

  Contraction spec_;
};

}  // namespace

AmpBlock ampBlockOf(const Target& target, const Contraction& contraction) {
  const std::int64_t in = contraction.operandType == DType::Float16 ? 16 : 8;
  return {in, ceilDiv(ampMacsPerCycle(target, contraction) * ampCyclesPerRow(contraction.operandType).count(), in)};
}

std::shared_ptr<const Vertex> contractionVertex(Contraction contraction) {
  return std::make_shared<ContractionVertex>(std::move(contraction));
}

}  // namespace tilestep::emu
