#include "ir/ops/microsoft/families.h"

namespace tilestep::ops::microsoft {
namespace {

constexpr double bertEpsilon = 1e-12F;

/// Over the last axis: the result in `dtype`, the mean and the inverse deviation. `bias` may be unset.
Values normalized(Value x, Value scale, Value bias, double epsilon, bool centered, DType dtype) {
  const Statistics statistics = standardize(x, {x.rank() - 1}, epsilon, centered);
  const Value scaled = statistics.standard * convert(scale, statistics.standard.dtype());
  return {convert(bias ? scaled + convert(bias, scaled.dtype()) : scaled, dtype),
          centered ? statistics.mean : fullLike(statistics.inverseDeviation, 0), statistics.inverseDeviation};
}

Values simplified(const CompositeCall& call) {
  const Value x = call.input(0);
  const Ints axes = axesBetween(normalizeAxis(call.attributes.integer("axis", -1), x.rank()), x.rank());
  return {standard(call, "RMSNormalization", {x, call.input(1)}, call.attributes),
          standardize(x, axes, call.attributes.real("epsilon", 1e-5F), false).inverseDeviation};
}

template <bool centered>
Values skipping(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 1);
  const Value sum = plusOptional(call, plusOptional(call, x, 1), centered ? 4 : 3);
  expectShape("the sum of the input and the skip", sum, x.shape());
  Values results = normalized(sum, call.input(2), centered ? optional(call, 3) : Value{},
                              call.attributes.real("epsilon", bertEpsilon), centered, x.dtype());
  results.push_back(convert(sum, x.dtype()));
  return results;
}

/// `real` gives the floats that the rows of an operand stand for.
Values embedded(const CompositeCall& call, Value positionIds, DType dtype,
                const std::function<Value(Value rows, std::int64_t operand)>& real) {
  const Value ids = inputOfRank(call, 0, 2);
  const auto lookUp = [&](std::int64_t table, Value indices) {
    return real(take(inputOfRank(call, table, 2), indices, 0, StrayIndex::Refuse), table);
  };
  Value sum = lookUp(2, ids);
  sum = sum + (positionIds ? lookUp(3, positionIds) : real(sliceAxis(inputOfRank(call, 3, 2), 0, 0, ids.dim(1)), 3));
  if (call.has(1) || call.has(4)) sum = sum + lookUp(4, call.input(1));
  const Value scale = real(call.input(5), 5);
  const Values norm =
      normalized(sum, scale, real(call.input(6), 6), call.attributes.real("epsilon", bertEpsilon), true, dtype);
  const Value lengths = call.has(7) ? reduceSum(convert(equal(call.input(7), 1), DType::Int32), {1}, false)
                                    : call.builder.fill({DType::Int32, {ids.dim(0)}}, 0);
  return {norm[0], lengths, convert(sum, dtype)};
}

Values embedding(const CompositeCall& call) {
  return embedded(call, optional(call, 8), call.input(2).dtype(),
                  [](Value rows, std::int64_t /*operand*/) { return widen(rows); });
}

Values quantizedEmbedding(const CompositeCall& call) {
  return embedded(call, {}, DType::Float32, [&](Value rows, std::int64_t operand) {
    return standard(call, "DequantizeLinear", {rows, call.input(operand + 6), call.input(operand + 11)});
  });
}

}  // namespace

void addNormalization(OpTable& table) {
  define(table, {"SimplifiedLayerNormalization", 1, "X scale", "axis epsilon stash_type"}, simplified);
  define(table, {"com.microsoft::SkipLayerNormalization", 1, "input skip gamma beta bias", "epsilon"}, skipping<true>);
  define(table, {"com.microsoft::SkipSimplifiedLayerNormalization", 1, "input skip gamma bias", "epsilon"},
         skipping<false>);
  define(table,
         {"com.microsoft::EmbedLayerNormalization", 1,
          "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask position_ids",
          "epsilon mask_index_type"},
         embedding);
  define(
      table,
      {"com.microsoft::QEmbedLayerNormalization", 1,
       "input_ids segment_ids words positions segments gamma beta mask word_scale position_scale segment_scale "
       "gamma_scale beta_scale word_zero_point position_zero_point segment_zero_point gamma_zero_point beta_zero_point",
       "epsilon"},
      quantizedEmbedding);
  table.amend("com.microsoft::QEmbedLayerNormalization", [](Composite& op) { op.wideOperands = {8, 9, 10, 11, 12}; });
}

}  // namespace tilestep::ops::microsoft
