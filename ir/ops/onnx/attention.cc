#include <cmath>
#include <limits>
#include <utility>

#include "ir/core/iterate.h"
#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

/// [batch, time, heads * size] as [batch, heads, time, size].
Value splitHeads(Value x, std::int64_t heads) {
  return moveAxis(reshape(x, {x.dim(0), x.dim(1), heads, divideEvenly(x.dim(2), heads, "features")}), 2, 1);
}

Value joinHeads(Value x) { return reshape(moveAxis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)}); }

/// A matrix product for each head of `x`. Consecutive heads share one of `shared`, which is not copied.
Value groupedMatmul(Value x, Value shared, const Epilogue& epilogue = {}) {
  const std::int64_t group = divideEvenly(x.dim(1), shared.dim(1), "query heads");
  const Value y = matmul(reshape(x, {x.dim(0), shared.dim(1), group * x.dim(2), x.dim(3)}), shared, epilogue);
  return reshape(y, {x.dim(0), x.dim(1), x.dim(2), shared.dim(3)});
}

/// Which keys each query may see. Both parts broadcast to the scores, and either may be unset.
struct Mask {
  Value allowed;
  Value bias;
  bool mayHideAllKeys = false;

  void require(Value condition) { allowed = allowed ? allowed & condition : condition; }

  Value appliedTo(Value scores) const {
    if (bias) scores = scores + bias;
    return allowed ? select(allowed, scores, masked) : scores;
  }

  /// What `weigh` makes of each query's scores. A query that may see no key gets zeros, and a gradient of zeros.
  Value weighed(Value scores, const std::function<Value(Value)>& weigh) const {
    if (!mayHideAllKeys) return weigh(scores);
    const Value seesAny = reduce(OpKind::Or, allowed, {-1});
    return select(seesAny, weigh(select(seesAny, scores, 0)), 0);
  }
};

/// The softmax of float32 scores times float16 values, at the float16 rate. The largest weight is put near the top of
/// float16's range, so that small ones do not vanish, and the sums are divided by that of the rounded weights, so that
/// the result lies among the values.
Value meanOfFloat16(Value scores, Value values) {
  constexpr double largestWeight = 0x1p15;
  const Value weights = convert(exp(scores - reduceMax(scores, {3})) * largestWeight, DType::Float16);
  const Value scale = 1 / reduceSum(widen(weights), {3});
  std::optional<Partials>& partials = scores.builder().context.annotations.partials;
  const std::optional<Partials> chosen = std::exchange(partials, Partials::Float);
  const Value sums = groupedMatmul(weights, values, {.isWide = true});
  partials = chosen;
  return sums * scale;
}

/// How far a query may look to one side, if that is limited.
std::optional<std::int64_t> windowOf(const CompositeCall& call, std::string_view side) {
  const std::int64_t size = call.attributes.integer(side, -1);
  if (size < -1) throw Error("{} is {}, but must be at least 0, or -1 for no limit", side, size);
  if (size == -1) return std::nullopt;
  return std::min<std::int64_t>(size, std::numeric_limits<std::int32_t>::max());
}

/// From attn_mask, is_causal, the windows and nonpad_kv_seqlen.
Mask maskOf(const CompositeCall& call, const TensorType& scores) {
  const Shape& shape = scores.shape;
  const auto left = windowOf(call, "left_window_size");
  auto right = windowOf(call, "right_window_size");
  if (call.attributes.flag("is_causal")) right = 0;
  Mask mask{.mayHideAllKeys = call.has(3) || call.has(6) || left};
  if (call.has(3)) {
    Value given = inputOfLeastRank(call, 3, 1);
    const bool isBool = given.dtype() == DType::Bool;
    if (!isBool) given = convert(given, scores.dtype);
    Ints missing(given.rank(), 0);
    missing.back() = std::max<std::int64_t>(shape[3] - given.dim(-1), 0);
    given = pad(given, Ints(given.rank(), 0), missing, isBool ? 0 : masked);
    if (broadcastShapes(given.shape(), shape) != shape) {
      throw Error("attn_mask is {}, which does not broadcast to {}", call.input(3).type(), toString(shape));
    }
    if (!isBool) mask.bias = given;
    mask.require(isBool ? given : ~equal(given, masked));
  }
  const Value keys = positions(call.builder, shape, 3);
  // The queries are the last of the valid keys: those after the past ones, or those before a cache's padding.
  Operand firstQuery = call.has(4) ? call.input(4).dim(2) : 0;
  if (call.has(6)) {
    if (call.has(4)) throw Error("it takes either nonpad_kv_seqlen or past_key, not both");
    const Value valid = convert(reshape(call.input(6), {shape[0], 1, 1, 1}), DType::Int32);
    mask.require(keys < valid);
    firstQuery = valid - shape[2];
  }
  const Value queries = positions(call.builder, shape, 2) + firstQuery;
  if (left) mask.require(queries - keys <= *left);
  if (right) mask.require(keys - queries <= *right);
  return mask;
}

/// Scores stay widened: in float16 they would overflow.
Values attention(const CompositeCall& call) {
  const bool packed = call.input(0).rank() == 3;
  const auto heads = [&](std::int64_t operand, std::string_view count) {
    return packed ? splitHeads(inputOfRank(call, operand, 3), positive(call, count)) : inputOfRank(call, operand, 4);
  };
  const Value query = heads(0, "q_num_heads");
  Value key = heads(1, "kv_num_heads");
  Value value = heads(2, "kv_num_heads");
  if (call.has(4) || call.has(5)) {
    key = concat({call.input(4), key}, 2);
    value = concat({call.input(5), value}, 2);
  }
  const double scale = call.attributes.real("scale", 1 / std::sqrt(query.dim(3)));
  Values stages{groupedMatmul(query, moveAxis(key, 3, 2), {.scale = scale, .isWide = true})};
  const double cap = call.attributes.real("softcap", 0);
  stages.push_back(cap > 0 ? tanh(stages.back() / cap) * cap : stages.back());
  const Mask mask = maskOf(call, stages.back().type());
  stages.push_back(mask.appliedTo(stages.back()));
  const DType precision = dtypeAttribute(call, "softmax_precision", stages.back().dtype());
  const Value scores = widen(convert(stages.back(), precision));
  stages.push_back(mask.weighed(scores, [](Value visible) { return softmax(visible, {3}); }));
  // The gradient by the scaled float16 weights would underflow.
  const bool isFloat16 = value.dtype() == DType::Float16 && scores.dtype() == DType::Float32 && value.dim(2) > 0 &&
                         call.builder.context.phase != Phase::Backward;
  const Value y = convert(isFloat16 ? mask.weighed(scores, [&](Value visible) { return meanOfFloat16(visible, value); })
                                    : groupedMatmul(convert(stages.back(), accumulatorOf(value.dtype())), widen(value)),
                          query.dtype());

  const std::int64_t shown = call.attributes.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) throw Error("qk_matmul_output_mode is {}, but must be from 0 to 3", shown);
  return {packed ? joinHeads(y) : y, key, value, convert(stages[shown], query.dtype())};
}

Values linearAttention(const CompositeCall& call) {
  const std::string rule = choice(call, "update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated");
  const bool corrects = rule.ends_with("delta");
  if (decays != call.has(4) || corrects != call.has(5)) {
    throw Error("update_rule is '{}': the gated rules alone take decay, and the delta rules alone take beta", rule);
  }
  const std::int64_t keyHeads = positive(call, "kv_num_heads");
  const std::int64_t queryHeads = positive(call, "q_num_heads");
  const bool moreValues = call.attributes.integer("v_num_heads", 0) != 0;
  if (moreValues && queryHeads != keyHeads) throw Error("with v_num_heads, q_num_heads must equal kv_num_heads");
  const std::int64_t valueHeads = moreValues ? positive(call, "v_num_heads") : keyHeads;
  const std::int64_t repeats = divideEvenly(valueHeads, keyHeads, "value heads");
  // [time, batch, heads, 1, size].
  const auto rows = [&](std::int64_t operand, std::int64_t heads) {
    return unsqueeze(moveAxis(splitHeads(widen(inputOfRank(call, operand, 3)), heads), 2, 0), 3);
  };
  const Value queries = rows(0, queryHeads);
  const Value keys = rows(1, keyHeads);
  const Value values = rows(2, valueHeads);
  const Shape stateShape{keys.dim(1), valueHeads, keys.dim(4), values.dim(4)};
  const Value past = call.has(3) ? call.input(3) : call.builder.fill({call.input(0).dtype(), stateShape}, 0);
  expectShape("past_state", past, stateShape);

  LoopOperands operands{{convert(past, queries.dtype())}, {queries, keys, values}};
  if (decays) operands.sequences.push_back(exp(rows(4, valueHeads)));
  if (corrects) operands.sequences.push_back(rows(5, call.input(5).dim(-1)));
  const auto step = [&](Builder& /*inner*/, const LoopOperands& now) {
    const Value key = repeatEach(now.sequences[1], 1, repeats);
    Value state = now.states[0];
    if (decays) state = state * moveAxis(now.sequences[3], 3, 2);
    Value written = now.sequences[2];
    if (corrects) written = now.sequences.back() * (written - matmul(key, state));
    state = state + moveAxis(key, 3, 2) * written;
    LoopResults results{{state}, {groupedMatmul(repeatEach(now.sequences[0], 1, repeats), state)}};
    if (call.outputCount() > 2) results.stacks.push_back(convert(state, past.dtype()));
    return results;
  };
  const LoopResults all = iterate(call.builder, "token", queries.dim(0), operands, step);
  const double given = call.attributes.real("scale", 0);
  const Value y =
      joinHeads(moveAxis(pick(all.stacks[0], 3, 0), 0, 2)) * (given != 0 ? given : 1 / std::sqrt(keys.dim(4)));
  Values outputs{convert(y, call.input(0).dtype()), convert(all.states[0], past.dtype())};
  if (call.outputCount() > 2) outputs.push_back(moveAxis(all.stacks[1], 0, 1));
  return outputs;
}

Value rotaryEmbedding(const CompositeCall& call) {
  const Value given = call.input(0);
  const bool packed = given.rank() == 3;
  const Value x = widen(packed ? splitHeads(given, positive(call, "num_heads")) : inputOfRank(call, 0, 4));
  const std::int64_t stated = call.attributes.integer("rotary_embedding_dim", 0);
  const std::int64_t rotated = stated != 0 ? stated : x.dim(3);
  const std::int64_t half = divideEvenly(rotated, 2, "rotated features");
  const auto table = [&](std::int64_t operand) {
    const Value rows = call.has(3) ? take(inputOfRank(call, operand, 2), inputOfRank(call, 3, 2), 0, StrayIndex::Refuse)
                                   : inputOfRank(call, operand, 3);
    if (rows.dim(2) != half) {
      throw Error("the caches must have {} columns, but one is {}", half, call.input(operand).type());
    }
    return unsqueeze(widen(rows), 1);
  };
  const Value cosines = table(1);
  const Value sines = table(2);
  const bool interleaved = call.attributes.flag("interleaved");
  const Value first = sliceAxis(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = sliceAxis(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Value pairs = stack({cosines * first - sines * second, sines * first + cosines * second}, interleaved ? 4 : 3);
  Value y = reshape(pairs, {x.dim(0), x.dim(1), x.dim(2), rotated});
  if (rotated < x.dim(3)) y = concat({y, sliceAxis(x, 3, rotated, x.dim(3) - rotated)}, 3);
  return convert(packed ? joinHeads(y) : y, given.dtype());
}

}  // namespace

void addAttention(OpTable& table) {
  define(table,
         {"Attention", 23, "Q K V attn_mask past_key past_value nonpad_kv_seqlen",
          "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
          "softmax_precision"},
         attention);
  define(table,
         {"LinearAttention", 27, "query key value past_state decay beta",
          "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
         linearAttention);
  define(table,
         {"RotaryEmbedding", 23, "X cos_cache sin_cache position_ids", "interleaved num_heads rotary_embedding_dim"},
         rotaryEmbedding);
}

}  // namespace tilestep::ops::onnx
