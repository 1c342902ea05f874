#include <algorithm>
#include <cstring>
#include <utility>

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

/// Where a block's taps and positions lie in one channel of its input's box.
struct Field {
  Field(const ProductBlock& size, const Contraction& spec) : axes(size.axes) {
    std::int64_t field = 1, earlierTaps = 1;
    for (std::size_t axis = axes; axis-- > 0;) {
      const std::int64_t count = size.positions[axis], window = size.window[axis];
      positions.at(axis) = {count, pitch * spec.strides[axis], field};
      taps.at(axis) = {window, pitch * spec.dilations[axis], earlierTaps * size.field};
      span += (count - 1) * positions.at(axis).sourceStride;
      if (positions.at(axis).sourceStride != field) runs *= count;
      pitch *= (count - 1) * spec.strides[axis] + (window - 1) * spec.dilations[axis] + 1;
      field *= count;
      earlierTaps *= window;
    }
  }

  /// From `planes` arrays that lie `stride` apart, to each one's [k..., y...] or just its [y...].
  StridedCopy picking(DType dtype, std::int64_t planes, std::int64_t stride, bool withTaps) const {
    std::array<StridedCopy::Loop, 2 * maxRank> loops;
    auto end = std::copy_n(positions.begin(), axes, std::copy_n(taps.begin(), withTaps ? axes : 0, loops.begin() + 1));
    loops[0] = {planes, stride, loops[1].count * loops[1].targetStride};
    return {bytesOf(dtype), {loops.begin(), end}};
  }

  /// Where each row of [c, k...] starts.
  const std::int64_t* rowStarts(const ProductBlock& size, Workspace& workspace) const {
    auto* const starts = reinterpret_cast<std::int64_t*>(workspace.take(DType::Int64, size.in * size.taps));
    starts[0] = 0;
    std::int64_t known = 1;
    const auto repeat = [&](std::int64_t count, std::int64_t stride) {
      for (std::int64_t copy = 1; copy < count; ++copy) {
        for (std::int64_t i = 0; i < known; ++i) starts[copy * known + i] = starts[i] + copy * stride;
      }
      known *= count;
    };
    for (std::size_t axis = axes; axis-- > 0;) repeat(taps.at(axis).count, taps.at(axis).sourceStride);
    repeat(size.in, pitch);
    return starts;
  }

  std::size_t axes;
  std::array<StridedCopy::Loop, maxRank> taps, positions;
  std::int64_t pitch = 1;  ///< The elements of the channel.
  std::int64_t span = 1;   ///< Those from the first position to the last.
  std::int64_t runs = 1;   ///< About how many unbroken pieces the positions are in.
};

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
    const Field field(size, spec_);
    const DType wide = accumulatorOf(spec_.operandType);
    const std::int64_t width = bytesOf(wide), products = call.tiles() * size.batch * size.groups;
    const std::int64_t results = size.batch * size.groups * size.out * size.field;
    GemmShape each{size.out, size.in * size.taps, size.field};
    const auto widened = [&](std::size_t index, DType dtype, std::int64_t count) {
      return workspace.converted(dtype, workspace.input(call, index, dtype, count), wide, count * call.tiles());
    };
    const std::byte* input = widened(0, spec_.operandType, size.batch * size.groups * size.in * field.pitch);
    const std::byte* const weights =
        widened(1, spec_.weightsType.value_or(spec_.operandType), size.groups * each.rows * each.inner);
    std::byte* const sums =
        spec_.resultType == wide ? workspace.output(call, wide, results) : workspace.take(wide, results * call.tiles());

    std::int64_t inputStride = size.in * field.pitch;
    const std::int64_t* rowStarts = nullptr;
    std::byte* target = sums;
    if (size.taps > 1 || field.pitch != size.field) {
      if (isQuickerInPlace(each, field)) {
        rowStarts = field.rowStarts(size, workspace);
        each.columns = field.span;
        if (field.span != size.field) target = workspace.take(wide, products * each.rows * each.columns);
      } else {
        inputStride = each.inner * each.columns;
        std::byte* const unfolded = workspace.take(wide, products * inputStride);
        field.picking(wide, products * size.in, field.pitch, true).run(std::exchange(input, unfolded), unfolded);
      }
    }
    // Sums the terms from `first` on, of every product.
    const auto multiply = [&](std::int64_t first, std::int64_t terms, std::byte* result) {
      const GemmStrides strides{each.columns, each.columns, rowStarts, each.inner};
      const std::int64_t weightBytes = each.rows * each.inner * width;
      const std::byte *lhs = weights + first * width, *rhs = input + first * each.columns * width;
      for (std::int64_t tile = 0; tile < call.tiles(); ++tile, lhs += size.groups * weightBytes) {
        for (std::int64_t item = 0; item < size.batch; ++item) {
          for (std::int64_t group = 0; group < size.groups; ++group) {
            gemm(wide, {each.rows, terms, each.columns}, strides, lhs + group * weightBytes, rhs, result);
            rhs += inputStride * width;
            result += each.rows * each.columns * width;
          }
        }
      }
    };
    if (hasHalfPartials()) {
      sumWithHalfPartials(call, multiply, each.inner, sums, results, workspace);
    } else {
      multiply(0, each.inner, target);
    }
    if (target != sums) field.picking(wide, products * each.rows, field.span, false).run(target, sums);
    scaleAndAdd(call, sums, results * call.tiles(), workspace);
    workspace.storeOutput(call, wide, sums, spec_.resultType, results);
  }
  bool runsInGangs() const override { return true; }

 private:
  /// The matrix unit sums this many float16 products exactly before it rounds into a partial.
  static constexpr std::int64_t halfRun = 16;

  bool hasHalfPartials() const { return spec_.partialsType == DType::Float16; }

  /// The host can unfold the input into a matrix, or read it in place and drop the sums that fall between positions.
  /// Either gives the same bits. Moving a run takes about as long as 48 terms.
  bool isQuickerInPlace(GemmShape each, const Field& field) const {
    constexpr std::int64_t termsPerRun = 48;
    return !hasHalfPartials() && isFloat(spec_.operandType) &&
           each.rows * each.inner * (field.span - each.columns) <= termsPerRun * field.runs * (each.inner - each.rows);
  }

  /// The sums are float32, since only products of 16-bit floats have such an epilogue.
  void scaleAndAdd(const VertexCall& call, std::byte* sums, std::int64_t count, Workspace& workspace) const {
    if (spec_.scale != 1) {
      for (float& sum : std::span(reinterpret_cast<float*>(sums), count)) sum *= static_cast<float>(spec_.scale);
    }
    if (!spec_.addend) return;
    const auto& [dtype, repeats] = *spec_.addend;
    const std::byte* const terms =
        workspace.input(call, 2, dtype, repeats, std::span(call.box.size).subspan(1 + spec_.strides.size()));
    combineInto(OpKind::Add, DType::Float32, sums, workspace.converted(dtype, terms, DType::Float32, count), count);
  }

  /// Each tile has `count` sums of that many `terms`.
  static void sumWithHalfPartials(const VertexCall& call, const auto& multiply, std::int64_t terms, std::byte* sums,
                                  std::int64_t count, Workspace& workspace) {
    const std::int64_t all = count * call.tiles();
    std::byte* const part = workspace.take(DType::Float32, all);
    std::memset(sums, 0, all * sizeof(float));
    for (std::int64_t first = 0; first < terms; first += halfRun) {
      multiply(first, std::min(halfRun, terms - first), part);
      combineInto(OpKind::Add, DType::Float32, sums, part, all);
      storeRounded(call, DType::Float32, sums, DType::Float16, part, count);
      convertElements(DType::Float16, part, DType::Float32, sums, all);
    }
  }

  Contraction spec_;
};

}  // namespace

std::shared_ptr<const Vertex> contractionVertex(Contraction contraction) {
  return std::make_shared<ContractionVertex>(std::move(contraction));
}

}  // namespace tilestep::emu
