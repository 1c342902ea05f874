#include <algorithm>
#include <cstring>

#include "emu/vertices/product_costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/numerics/convert.h"
#include "ir/numerics/gemm.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {
namespace {

std::string_view nameOf(ProductMethod method) {
  constexpr std::array names{"multiply-accumulate", "depthwise", "matrix-vector", "vector-multiply"};
  return names.at(static_cast<std::size_t>(method));
}

class ContractionVertex final : public Vertex {
 public:
  explicit ContractionVertex(Contraction contraction) : spec_(std::move(contraction)) {}

  std::string name() const override {
    return fmt::format("{}({})", nameOf(spec_.method.value_or(ProductMethod::Matrix)), spec_.operandType);
  }
  /// With the reduction of its partials, a product has 1.2 to 1.6 kB (PopLiner).
  Bytes codeBytes() const override { return 1000_bytes; }
  std::int64_t flopsPerIteration() const override { return 2; }
  std::int64_t peakRate(const Target& target) const override { return peakMacsPerCycle(target, spec_); }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    return productCost(worker, spec_, ProductBlock(block));
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const ProductBlock size(call.box.size);
    const DType wide = accumulatorOf(spec_.operandType);
    const std::int64_t width = bytesOf(wide), products = size.batch * size.groups;
    const GemmShape each{size.out, size.in * size.taps, size.field};
    const std::int64_t results = products * each.rows * each.columns;

    const std::byte* const weights = workspace.converted(spec_.weightsType.value_or(spec_.operandType), call.inputs[1],
                                                         wide, size.groups * each.rows * each.inner);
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
  const std::byte* unfold(const ProductBlock& size, const std::byte* input, Workspace& workspace) const {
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

std::shared_ptr<const Vertex> contractionVertex(Contraction contraction) {
  return std::make_shared<ContractionVertex>(std::move(contraction));
}

}  // namespace tilestep::emu
