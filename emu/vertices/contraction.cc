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
  Ints rowStarts(std::int64_t channels) const {
    Ints starts{0};
    const auto repeat = [&](std::int64_t count, std::int64_t stride) {
      const std::size_t known = starts.size();
      for (std::size_t i = known; i < known * count; ++i) starts.push_back(starts[i - known] + stride);
    };
    for (std::size_t axis = axes; axis-- > 0;) repeat(taps.at(axis).count, taps.at(axis).sourceStride);
    repeat(channels, pitch);
    return starts;
  }

  std::size_t axes;
  std::array<StridedCopy::Loop, maxRank> taps, positions;
  std::int64_t pitch = 1;  ///< The elements of the channel.
  std::int64_t span = 1;   ///< Those from the first position to the last.
  std::int64_t runs = 1;   ///< About how many unbroken pieces the positions are in.
};

/// How the host works out a block of one size: as a matrix product for each item and group.
struct Products {
  Products(const Shape& block, const Contraction& spec) : wide(accumulatorOf(spec.operandType)), width(bytesOf(wide)) {
    const ProductBlock size(block);
    const Field field(size, spec);
    groups = size.groups;
    count = size.batch * groups;
    each = {size.out, size.in * size.taps, size.field};
    inputStride = size.in * field.pitch;
    inputs = count * inputStride;
    results = count * size.out * size.field;
    if (size.taps == 1 && field.pitch == size.field) return;
    if (spec.partialsType != DType::Float16 && isFloat(wide) && isQuickerInPlace(field)) {
      rowStarts = field.rowStarts(size.in);
      each.columns = field.span;
      if (field.span != size.field) keeping = field.picking(wide, count * each.rows, field.span, false);
    } else {
      inputStride = each.inner * each.columns;
      unfolding = field.picking(wide, count * size.in, field.pitch, true);
    }
  }

  /// The host can unfold the input into a matrix, or read it in place and drop the sums that fall between positions.
  /// Either gives the same bits. Moving a run takes about as long as 48 terms.
  bool isQuickerInPlace(const Field& field) const {
    constexpr std::int64_t termsPerRun = 48;
    return each.rows * each.inner * (field.span - each.columns) <= termsPerRun * field.runs * (each.inner - each.rows);
  }

  /// Sums the terms from `first` on, of every product.
  void sum(const std::byte* weights, const std::byte* input, std::int64_t first, std::int64_t terms, std::byte* result,
           Lookahead* lookahead) const {
    const GemmStrides strides{each.inner, each.columns, each.columns, rowStarts.empty() ? nullptr : rowStarts.data()};
    for (std::int64_t i = 0, group = 0; i < count; ++i, group = group + 1 < groups ? group + 1 : 0) {
      gemm(wide, {each.rows, terms, each.columns}, strides, weights + (group * each.rows * each.inner + first) * width,
           input + (i * inputStride + first * each.columns) * width, result + i * each.rows * each.columns * width,
           lookahead);
    }
  }

  DType wide;
  std::int64_t width;
  GemmShape each;
  std::int64_t count, groups;
  std::int64_t inputs, results;  ///< The elements of the block.
  std::int64_t inputStride;      ///< From one product's right operand to the next.
  std::optional<StridedCopy> unfolding;
  Ints rowStarts;                      ///< If the input is read in place.
  std::optional<StridedCopy> keeping;  ///< Picks the sums that are at positions.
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
    const auto& products = call.setUp<Products>(call.box.size, spec_);
    const DType wide = products.wide;
    const auto [rows, terms, columns] = products.each;
    Workspace workspace;
    const std::byte* input = workspace.converted(spec_.operandType, call.inputs[0], wide, products.inputs);
    if (products.unfolding) {
      std::byte* const unfolded = workspace.take(wide, products.count * products.inputStride);
      products.unfolding->run(std::exchange(input, unfolded), unfolded);
    }
    const std::byte* const weights = workspace.converted(spec_.weightsType.value_or(spec_.operandType), call.inputs[1],
                                                         wide, products.groups * rows * terms);
    std::byte* const sums = spec_.resultType == wide ? call.outputs[0] : workspace.take(wide, products.results);
    if (spec_.partialsType == DType::Float16) {
      sumWithHalfPartials(call, products, weights, input, sums, workspace);
    } else {
      std::byte* const all = products.keeping ? workspace.take(wide, products.count * rows * columns) : sums;
      products.sum(weights, input, 0, terms, all, call.lookahead);
      if (products.keeping) products.keeping->run(all, sums);
    }
    scaleAndAdd(call, sums, products.results, workspace);
    workspace.storeOutput(call, wide, sums, spec_.resultType, products.results);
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
    const std::byte* const terms =
        workspace.input(call, 2, dtype, repeats, std::span(call.box.size).subspan(1 + spec_.strides.size()));
    combineInto(OpKind::Add, DType::Float32, sums, workspace.converted(dtype, terms, DType::Float32, count), count);
  }

  static void sumWithHalfPartials(const VertexCall& call, const Products& products, const std::byte* weights,
                                  const std::byte* input, std::byte* sums, Workspace& workspace) {
    const std::int64_t count = products.results, terms = products.each.inner;
    std::byte* const part = workspace.take(DType::Float32, count);
    std::memset(sums, 0, count * sizeof(float));
    for (std::int64_t first = 0; first < terms; first += halfRun) {
      products.sum(weights, input, first, std::min(halfRun, terms - first), part, call.lookahead);
      addAsFloat16(call, sums, part, count);
    }
  }

  Contraction spec_;
};

}  // namespace

std::shared_ptr<const Vertex> contractionVertex(Contraction contraction) {
  return std::make_shared<ContractionVertex>(std::move(contraction));
}

}  // namespace tilestep::emu
