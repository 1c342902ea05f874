// Each of these prepares heads, a cache and a mask for ONNX's Attention.

#include <limits>

#include "ir/ops/microsoft/families.h"

namespace tilestep::ops::microsoft {
namespace {

constexpr DType indexType = DType::Int32;
constexpr double hidden = -std::numeric_limits<double>::infinity();

/// [batch, time, heads * size] as [batch, heads, time, size].
Value byHeads(Value x, std::int64_t heads) {
  if (x.rank() != 3) throw Error("expected [batch, time, features], but found {}", x.type());
  return moveAxis(reshape(x, {x.dim(0), x.dim(1), heads, divideEvenly(x.dim(2), heads, "features")}), 2, 1);
}

/// What ONNX's Attention gives, with the heads joined again. A scale of 0 stands for the default.
Values attend(const CompositeCall& call, const Values& operands, Attributes attributes) {
  if (const double scale = call.attributes.real("scale", 0); scale != 0) attributes.set("scale", scale);
  Values results = standardResults(call, "Attention", operands, std::move(attributes), 3);
  const Value y = results[0];
  results[0] = reshape(moveAxis(y, 1, 2), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
  return results;
}

/// Which of `keys` keys count, from any of the forms that a padding mask has. It broadcasts to the scores.
Value keysThatCount(Value mask, std::int64_t batch, std::int64_t keys) {
  if (mask.rank() == 2) return reshape(mask > 0, {mask.dim(0), 1, 1, mask.dim(1)});
  if (mask.rank() == 3) return unsqueeze(mask > 0, 1);
  if (mask.rank() != 1 || (mask.dim(0) != batch && mask.dim(0) != 2 * batch)) {
    throw Error("the mask {} is not supported; give a length for each sequence, or a flag for each key", mask.type());
  }
  const auto bound = [&](std::int64_t first) {
    return convert(reshape(sliceAxis(mask, 0, first, batch), {batch, 1, 1, 1}), indexType);
  };
  const Value key = positions(mask.builder(), {1, 1, 1, keys}, 3);
  const Value isBeforeEnd = key < bound(0);
  return mask.dim(0) == batch ? isBeforeEnd : isBeforeEnd & (key >= bound(batch));
}

/// Padding is not hidden but has a large number added, so a query that sees only padding still has a result.
Values attendWithPadding(const CompositeCall& call, const Values& heads, Value padding, Value bias,
                         const Values& past) {
  const std::int64_t keys = heads[1].dim(2) + (past[0] ? past[0].dim(2) : 0);
  if (bias) bias = widen(bias);
  if (padding) {
    const Value counts = keysThatCount(padding, heads[0].dim(0), keys);
    const Value added =
        select(counts, call.builder.scalar(DType::Float32, 0), call.attributes.real("mask_filter_value", -10000));
    bias = bias ? bias + added : added;
  }
  if (bias) bias = broadcastTo(bias, joined(part(bias.shape(), 0, bias.rank() - 1), {keys}));
  return attend(call, {heads[0], heads[1], heads[2], bias, past[0], past[1]},
                {{"is_causal", call.attributes.integer("unidirectional", 0)}});
}

/// From the joined projections, with keys and values stacked in one past.
Values selfAttention(const CompositeCall& call, Value projected, Value padding, Value past, Value bias) {
  refuseAttribute(call, "do_rotary");
  refuseAttribute(call, "past_present_share_buffer");
  const Ints sizes = call.attributes.has("qkv_hidden_sizes") ? call.attributes.ints("qkv_hidden_sizes")
                                                             : Ints(3, divideEvenly(projected.dim(-1), 3, "features"));
  if (sizes.size() != 3) throw Error("qkv_hidden_sizes is {}, but must have three sizes", toString(sizes));
  Values heads;
  for (std::int64_t start = 0; const std::int64_t size : sizes) {
    heads.push_back(byHeads(sliceAxis(projected, -1, start, size), positive(call, "num_heads")));
    start += size;
  }
  const Values results =
      attendWithPadding(call, heads, padding, bias, past ? Values{pick(past, 0, 0), pick(past, 0, 1)} : Values(2));
  if (call.outputCount() < 2) return {results[0]};
  return {results[0], stack({results[1], results[2]}, 0)};
}

Values attention(const CompositeCall& call) {
  const Value projected = matmul(inputOfRank(call, 0, 3), inputOfRank(call, 1, 2), {.addend = optional(call, 2)});
  return selfAttention(call, projected, optional(call, 3), optional(call, 4), optional(call, 5));
}

Values quantizedAttention(const CompositeCall& call) {
  const Value sums =
      standard(call, "MatMulInteger", {call.input(0), call.input(1), optional(call, 6), optional(call, 7)});
  const Value projected =
      plusOptional(call, convert(sums, DType::Float32) * (widen(call.input(3)) * widen(call.input(4))), 2);
  return selfAttention(call, convert(projected, call.input(2).dtype()), optional(call, 5), optional(call, 8), {});
}

Values multiHeadAttention(const CompositeCall& call) {
  refuseOperand(call, 8, "past_sequence_length");
  refuseOperand(call, 9, "cache_indirection");
  const Value query = call.input(0);
  Values heads;
  for (std::int64_t start = 0; const std::int64_t operand : range(3)) {
    // A packed operand is [batch, time, heads, 2 or 3, size].
    const std::int64_t packed = query.rank() == 5 ? 0 : operand > 0 && call.input(1).rank() == 5 ? 1 : -1;
    Value x = packed < 0 ? call.input(operand) : moveAxis(pick(call.input(packed), 3, operand - packed), 2, 1);
    const bool isCached = packed < 0 && x.rank() == 4;
    if (x.rank() != 4) x = byHeads(x, positive(call, "num_heads"));
    const std::int64_t size = x.dim(1) * x.dim(3);
    if (call.has(3) && !isCached) {
      x = x + reshape(sliceAxis(inputOfRank(call, 3, 1), 0, start, size), {x.dim(1), 1, x.dim(3)});
    }
    heads.push_back(x);
    start += size;
  }
  return attendWithPadding(call, heads, optional(call, 4), optional(call, 5), {optional(call, 6), optional(call, 7)});
}

/// `x` is by heads, and `ids` is [batch, time] or has one number, the first position.
Value rotated(const CompositeCall& call, Value x, Value ids, std::int64_t tables, bool interleaved,
              std::int64_t features) {
  if (ids.elements() == 1) ids = convert(reshape(ids, {1, 1}), indexType) + positions(call.builder, {1, x.dim(2)}, 1);
  const Value cosines = inputOfRank(call, tables, 2), sines = inputOfRank(call, tables + 1, 2);
  const std::int64_t half = features > 0 ? features / 2 : cosines.dim(1);
  return standard(call, "RotaryEmbedding", {x, sliceAxis(cosines, 1, 0, half), sliceAxis(sines, 1, 0, half), ids},
                  {{"interleaved", interleaved ? 1 : 0}, {"rotary_embedding_dim", 2 * half}});
}

Value rotaryEmbedding(const CompositeCall& call) {
  refuseAttribute(call, "is_packed_batching");
  if (call.attributes.real("scale", 1) != 1) throw Error("a scale other than 1 is not supported");
  const Value given = inputOfLeastRank(call, 0, 3);
  const std::int64_t stated = call.attributes.integer("num_heads", 0);
  const Value x =
      given.rank() == 4
          ? given
          : byHeads(given,
                    stated > 0 ? stated : divideEvenly(given.dim(2), 2 * inputOfRank(call, 2, 2).dim(1), "features"));
  const Value y = rotated(call, x, call.input(1), 2, call.attributes.flag("interleaved"),
                          call.attributes.integer("rotary_embedding_dim", 0));
  return given.rank() == 4 ? y : reshape(moveAxis(y, 1, 2), given.shape());
}

/// Queries, keys and values by heads, with the norm that the first two may have.
Values groupedHeads(const CompositeCall& call) {
  const std::int64_t queries = positive(call, "num_heads"), keys = positive(call, "kv_num_heads");
  const Value first = inputOfRank(call, 0, 3);
  const std::int64_t size = call.has(1) ? 0 : divideEvenly(first.dim(2), queries + 2 * keys, "features");
  Values heads;
  for (std::int64_t start = 0; const std::int64_t count : {queries, keys, keys}) {
    heads.push_back(
        byHeads(call.has(1) ? call.input(std::ssize(heads)) : sliceAxis(first, 2, start * size, count * size), count));
    start += count;
  }
  for (std::int64_t i = 0; i < 2 && call.has(14); ++i) {
    const double epsilon = call.attributes.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon",
                                                call.attributes.real("qk_norm_epsilon", 1e-6F));
    heads[i] = standard(call, "RMSNormalization", {heads[i], call.input(14 + i)}, {{"epsilon", epsilon}});
  }
  return heads;
}

/// A cache of `length` entries: those of `past`, which may be unset, and the new ones at `places` [batch, 1, time, 1].
Value cacheOf(Value past, Value latest, Value places, std::int64_t length) {
  const std::int64_t rows = latest.dim(0) * latest.dim(1), time = latest.dim(2), size = latest.dim(3);
  const Shape shape{latest.dim(0), latest.dim(1), length, size};
  const Value cache =
      past ? pad(past, Ints(4, 0), {0, 0, length - past.dim(2), 0}) : latest.builder().fill({latest.dtype(), shape}, 0);
  expectShape("the cache", cache, shape);
  const Value indices = reshape(broadcastTo(places, {shape[0], shape[1], time, 1}), {rows, time});
  return reshape(scatter(reshape(cache, {rows, length, size}), indices, reshape(latest, {rows, time, size})), shape);
}

Values groupQueryAttention(const CompositeCall& call) {
  for (const char* const name : {"sliding_window_cache", "qk_output", "kv_cache_bit_width"}) {
    refuseAttribute(call, name);
  }
  for (const char* const name : {"k_quant_type", "v_quant_type"}) choice(call, name, {"NONE"});
  Values heads = groupedHeads(call);
  const std::int64_t batch = heads[0].dim(0), time = heads[0].dim(2);
  const auto perSequence = [&](std::int64_t operand) {
    return convert(reshape(call.input(operand), {batch, 1, 1, 1}), indexType);
  };
  const Value tokens = perSequence(5) + 1;
  const Value places =
      tokens - (call.has(16) ? perSequence(16) : minimum(tokens, time)) + positions(call.builder, {1, 1, time, 1}, 2);
  for (std::int64_t i = 0; i < 2 && call.attributes.flag("do_rotary"); ++i) {
    const Value ids = call.has(9) ? call.input(9) : reshape(places, {batch, time});
    heads[i] = rotated(call, heads[i], ids, 7, call.attributes.flag("rotary_interleaved"), 0);
  }

  // A past that is long enough already is written in place, as ONNX Runtime does when the two share a buffer.
  const std::int64_t length = std::max(constantInteger(call, 6), call.has(3) ? inputOfRank(call, 3, 4).dim(2) : 0);
  const Values present{cacheOf(optional(call, 3), heads[1], places, length),
                       cacheOf(optional(call, 4), heads[2], places, length)};
  const Value key = positions(call.builder, {1, 1, 1, length}, 3);
  Value mask = key < tokens;
  if (call.attributes.flag("causal", true)) mask = mask & (key <= places);
  if (const std::int64_t window = call.attributes.integer("local_window_size", -1); window >= 0) {
    mask = mask & (places - key < window);
  }

  Values operands{heads[0], present[0], present[1], mask};
  const bool hasSink = call.has(11) || call.attributes.integer("smooth_softmax", 0) == 1;
  if (call.has(10) || hasSink) {
    const Value bias =
        call.has(10) ? widen(inputOfRank(call, 10, 4)) : call.builder.fill({DType::Float32, {1, 1, 1, length}}, 0);
    operands[3] = select(mask, pad(bias, Ints(4, 0), {0, 0, 0, length - bias.dim(3)}), hidden);
  }
  if (hasSink) {
    // A sink is one more key, whose score is given and whose value is 0.
    const Shape scores{batch, heads[0].dim(1), time};
    const Value sink =
        call.has(11) ? reshape(widen(call.input(11)), {scores[1], 1, 1}) : call.builder.scalar(DType::Float32, 0);
    operands[3] =
        concat({broadcastTo(operands[3], joined(scores, {length})), broadcastTo(sink, joined(scores, {1}))}, 3);
    for (const std::size_t i : {1, 2}) operands[i] = pad(operands[i], Ints(4, 0), {0, 0, 1, 0});
  }
  return {attend(call, operands, {{"softcap", call.attributes.real("softcap", 0)}})[0], present[0], present[1]};
}

}  // namespace

void addAttention(OpTable& table) {
  const std::string padded = "mask_filter_value num_heads scale unidirectional";
  const std::string self = padded + " do_rotary past_present_share_buffer";
  define(table,
         {"com.microsoft::Attention", 1, "input weights bias mask_index past attention_bias",
          self + " qkv_hidden_sizes rotary_embedding_dim"},
         attention);
  table.amend("com.microsoft::Attention", [](Composite& op) { op.multiplies = true; });
  define(table,
         {"com.microsoft::QAttention", 1,
          "input weight bias input_scale weight_scale mask_index input_zero_point weight_zero_point past", self},
         quantizedAttention);
  table.amend("com.microsoft::QAttention", [](Composite& op) { op.wideOperands = {3, 4}; });
  define(table,
         {"com.microsoft::MultiHeadAttention", 1,
          "query key value bias key_padding_mask attention_bias past_key past_value past_sequence_length "
          "cache_indirection",
          padded},
         multiHeadAttention);
  define(table,
         {"com.microsoft::GroupQueryAttention", 1,
          "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache position_ids "
          "attention_bias head_sink k_scale v_scale q_norm_weight k_norm_weight query_seqlens",
          "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
          "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
          "softcap v_quant_type"},
         groupQueryAttention);
  define(table,
         {"com.microsoft::RotaryEmbedding", 1, "input position_ids cos_cache sin_cache",
          "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
         rotaryEmbedding);
}

}  // namespace tilestep::ops::microsoft
