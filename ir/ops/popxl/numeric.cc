// The pure operators that neither ONNX nor ai.graphcore has.

#include <algorithm>
#include <cmath>

#include "ir/ops/definition.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

/// NumPy's take, with zeros for an index out of range. A negative one counts from the end if `wrap`.
Value takeOrZero(const CompositeCall& call) {
  const Value data = call.input(0);
  const std::int64_t axis = call.attributes.integer("axis");
  Value indices = call.input(1);
  if (!isInteger(indices.dtype())) throw Error("indices must be integers, but are {}", indices.type());
  if (call.attributes.flag("wrap")) indices = wrapIndices(indices, data.dim(axis));
  return take(data, indices, axis);
}

/// Counts the elements in each bin. Bin i holds those from levels[i - 1] up to, but without, levels[i].
Value histogram(const CompositeCall& call) {
  const std::vector<double> levels = call.attributes.reals("levels");
  if (!std::ranges::is_sorted(levels)) throw Error("the levels of a histogram must ascend");
  Builder& builder = call.builder;
  const std::int64_t count = std::ssize(levels);
  Value x = reshape(convert(call.input(0), DType::Float32), {1, call.input(0).elements()});
  if (call.attributes.flag("absolute")) x = abs(x);
  const Value bounds = builder.constant(Tensor::fromDoubles({DType::Float32, {count, 1}}, levels));
  const Value below = reduceSum(convert(x < bounds, DType::UInt32), {1}, false);
  return pad(below, {0}, {1}, static_cast<double>(x.elements())) - pad(below, {1}, {0});
}

/// Keeps the seed's first word and scrambles the second.
Value modifySeed(const CompositeCall& call) {
  const Value seed = call.input(0);
  if (seed.type() != TensorType{DType::UInt32, {2}}) throw Error("a seed must be uint32[2], but is {}", seed.type());
  return concat({sliceAxis(seed, 0, 0, 1), sliceAxis(deriveSeed(seed, call.input(1)), 0, 1, 1)}, 0);
}

/// x times two to an int32 scale, in float32. A scale that the hardware's six bits cannot hold stops the run if
/// `strict`, and otherwise wraps around.
Value pow2Scale(const CompositeCall& call) {
  constexpr int limit = 32;
  std::vector<double> powers;
  for (int scale = -limit; scale < limit; ++scale) powers.push_back(std::ldexp(1.0, scale));
  const Value table = call.builder.constant(Tensor::fromDoubles({DType::Float32, {std::ssize(powers)}}, powers));
  Value entry = call.input(1) + static_cast<double>(limit);
  if (!call.attributes.flag("strict")) entry = entry & static_cast<double>(2 * limit - 1);
  const Origin origin = call.builder.context.origin;
  call.builder.context.origin.name = fmt::format("log2_scale + {0}, for a log2_scale in [-{0}, {0})", limit);
  const Value factor = take(table, entry, 0, StrayIndex::Refuse);
  call.builder.context.origin = origin;
  return convert(call.input(0), DType::Float32) * factor;
}

}  // namespace

void addNumeric(OpTable& table) {
  define(table, {"popxl::Take", 1, "data indices", "axis wrap"}, takeOrZero);
  define(table, {"popxl::Histogram", 1, "x", "levels absolute"}, histogram);
  define(table, {"popxl::ModifySeed", 1, "seed modifier"}, modifySeed);
  define(table, {"popxl::Pow2Scale", 1, "x scale", "strict"}, pow2Scale);
}

}  // namespace tilestep::ops::popxl
