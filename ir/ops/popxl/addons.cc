// What the custom ops of popxl_addons compute within one replica. tensor_parallel.cc has the others.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/ops/definition.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

Value scaledSumOfSquares(const CompositeCall& call) {
  const Value x = convert(call.input(0), DType::Float32);
  return total(x * x) * convert(reshape(call.input(1), {}), DType::Float32);
}

/// ONNX's RotaryEmbedding of x [B,S,heads,D], with tables [B or 1,S,rotated/2].
Value rotated(const CompositeCall& call, Value x, Value sines) {
  const std::int64_t features = positive(call, "rotary_dim");
  if (features > x.dim(3)) throw Error("cannot rotate {} features of {}", features, x.type());
  const Attributes attributes{{"interleaved", call.attributes.integer("interleaved")},
                              {"num_heads", x.dim(2)},
                              {"rotary_embedding_dim", features}};
  const Values operands{reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}), call.input(2), sines};
  return reshape(call.builder.composite("RotaryEmbedding", 23, operands, attributes)[0], x.shape());
}

Value rotary(const CompositeCall& call) { return rotated(call, inputOfRank(call, 0, 4), call.input(1)); }

/// The opposite rotation. The tables have no gradient.
Values rotaryGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {rotated(call, gradients[0], -call.input(1))};
}

/// Words [rows,groups,K] hold four 4-bit numbers each, the most significant first. A group has one scale and one bias.
Value decompress(const CompositeCall& call) {
  const Value words = inputOfRank(call, 0, 3), scales = call.input(1);
  if (words.dtype() != DType::UInt16) throw Error("the packed numbers must be uint16, but are {}", words.type());
  const std::int64_t rows = words.dim(0), groups = words.dim(1), size = 4 * words.dim(2);
  expectShape("the scales", scales, {rows, groups, 1});
  expectShape("the biases", call.input(2), {rows, groups, 1});
  const Value shifts = integers(call.builder, {12, 8, 4, 0}, DType::UInt16);
  const Value numbers = reshape(binary(OpKind::ShiftRight, unsqueeze(words, -1), shifts) & 15.0, {rows, groups, size});
  const Value values = convert(numbers, accumulatorOf(scales.dtype())) * widen(scales) + widen(call.input(2));
  return reshape(convert(values, scales.dtype()), {rows, groups * size});
}

/// The operand times a constant matrix in CSR form. Only the products with its stored elements are made.
Value sparseProduct(const CompositeCall& call) {
  Builder& builder = call.builder;
  const Value x = inputOfLeastRank(call, 0, 1);
  const Tensor& elements = call.attributes.tensor("elements");
  const Ints columns = call.attributes.tensor("columns").toInts(), starts = call.attributes.tensor("starts").toInts();
  const std::int64_t width = positive(call, "output_columns"), count = elements.elements();
  const bool isValid = std::ssize(starts) == x.dim(-1) + 1 && starts.front() == 0 && starts.back() == count &&
                       std::ranges::is_sorted(starts) && std::ssize(columns) == count &&
                       std::ranges::all_of(columns, [&](std::int64_t column) { return column >= 0 && column < width; });
  if (!isValid) throw Error("the sparse matrix is not one of {} rows and {} columns in CSR form", x.dim(-1), width);

  Ints rows;
  for (const std::int64_t row : range(x.dim(-1))) rows.resize(starts[row + 1], row);
  const Value lines = moveAxis(x, -1, 0);
  const Value factors = widen(builder.constant(elements.converted(x.dtype())));
  const Value terms = widen(take(lines, integers(builder, rows, DType::Int32), 0)) * alongAxis(factors, 0, x.rank());
  const Value zeros = builder.fill({terms.dtype(), joined({width}, part(lines.shape(), 1))}, 0);
  const Value sums = put(zeros, integers(builder, columns, DType::Int32), terms, 0, OpKind::Add);
  return convert(moveAxis(sums, 0, -1), x.dtype());
}

/// The log2_scale at which a float8 format loses least, judged by the operand's binary exponents alone. At the scale
/// 31, the format holds `span` exponents from the `first` of float32's normal ones. Of equals it takes the middle.
Value bestFloat8Scale(const CompositeCall& call) {
  constexpr std::int64_t exponents = 254, lowestExponent = -126, scales = 62, largestScale = 31;
  Builder& builder = call.builder;
  const std::int64_t first = call.attributes.integer("first"), span = positive(call, "span");
  const auto magnitude = [&](std::int64_t bin) { return std::exp2(static_cast<double>(bin + lowestExponent)); };
  std::vector<double> costs;  // Of one element, for each scale and exponent.
  for (const std::int64_t step : range(scales)) {
    const std::int64_t low = first + step, high = low + span - 1;
    for (const std::int64_t bin : range(exponents)) {
      const double lost = magnitude(bin) - (bin > high ? magnitude(high) : 0);
      const double share = bin >= low && bin <= high ? call.attributes.real("rounding_error") : 1;
      costs.push_back(std::min(lost * lost * share, 1e38));
    }
  }

  // Zeros, subnormals and what is not finite fall outside the bins.
  const Value x = reshape(convert(call.input(0), DType::Float32), {call.input(0).elements()});
  const Value bins = (binary(OpKind::ShiftRight, bitcast(x, DType::Int32), 23.0) & 255.0) - 1.0;
  const Value counts = put(builder.fill({DType::Int32, {exponents}}, 0), bins, fullLike(bins, 1), 0, OpKind::Add);
  const Value shares = convert(counts, DType::Float32) / static_cast<double>(std::max<std::int64_t>(x.elements(), 1));
  const Value table = reshape(reals(builder, costs, DType::Float32), {scales, exponents});
  const Value errors = reduceSum(table * shares, {1}, /*keepDims=*/false);
  const Value ties = total(convert(equal(errors, reduce(OpKind::Min, errors, {0})), DType::Int32));
  return static_cast<double>(largestScale) - (reshape(argExtreme(OpKind::Min, errors, 0), {}) + ties / 2.0);
}

}  // namespace

void addAddons(OpTable& table) {
  define(table, {"popxl::ScaledSumOfSquares", 1, "x scale"}, scaledSumOfSquares);
  define(table, {"popxl::Rotary", 1, "x sines cosines", "rotary_dim interleaved"}, rotary, rotaryGradient);
  define(table, {"popxl::Decompress4Bit", 1, "words scales biases"}, decompress);
  define(table, {"popxl::SparseProduct", 1, "x", "elements columns starts output_columns"}, sparseProduct);
  define(table, {"popxl::BestFloat8Scale", 1, "x", "first span rounding_error"}, bestFloat8Scale);
}

}  // namespace tilestep::ops::popxl
