// The IPU libraries' forms of dropout, convolution, LSTM and attention's mask.

#include <cmath>

#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// One mask of `shape` is broadcast over the operand. Without a seed, as in inference, nothing is dropped.
Value shapedDropout(const CompositeCall& call) {
  const Value x = call.input(0);
  const double ratio = call.attributes.real("ratio", 0.5);
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1) throw Error("the ratio is {}, but must be in [0, 1)", ratio);
  const Shape shape = call.attributes.ints("shape", x.shape());
  if (broadcastShapes(shape, x.shape()) != x.shape()) {
    throw Error("a mask of the shape {} does not broadcast to {}", toString(shape), x.type());
  }
  if (!call.has(1)) return x;
  const Value kept = randomUniform(call.input(1), shape) >= ratio;
  return convert(select(kept, widen(x) / (1 - ratio), 0.0), x.dtype());
}

/// Hands out an attribute that holds the settings of several convolutions, one after another.
class SettingList {
 public:
  SettingList(const CompositeCall& call, const char* name, std::int64_t fallback)
      : values_(call.attributes.ints(name, {})), name_(name), fallback_(fallback) {}

  Ints next(std::int64_t count) {
    Ints taken(count, fallback_);
    if (values_.empty()) return taken;
    if (used_ + count > std::ssize(values_)) throw Error("'{}' has too few values for the convolutions", name_);
    for (std::int64_t& value : taken) value = values_[used_++];
    return taken;
  }

 private:
  Ints values_;
  const char* name_;
  std::int64_t fallback_;
  std::int64_t used_ = 0;
};

/// Pads the spatial axes of [N,C,...] by the next amounts of `pads`, and spaces their elements `dilations` apart.
Value padSpatially(Value x, SettingList& pads, Ints dilations) {
  for (std::int64_t& gap : dilations) --gap;
  const Ints low = joined({0, 0}, pads.next(x.rank() - 2));
  const Ints high = joined({0, 0}, pads.next(x.rank() - 2));
  return pad(x, low, high, 0, joined({0, 0}, dilations));
}

/// Independent convolutions, each of three operands: its input, its weights and perhaps its bias.
Values multiConv(const CompositeCall& call) {
  SettingList strides(call, "strides", 1);
  SettingList dilations(call, "dilations", 1);
  SettingList inputDilations(call, "inDilations", 1);
  SettingList pads(call, "pads", 0);
  SettingList outputPads(call, "outPads", 0);

  Values results;
  for (std::int64_t first = 0; first < call.inputCount(); first += 3) {
    const Value x = call.input(first);
    const Value weights = call.input(first + 1);
    if (x.rank() < 3 || weights.rank() != x.rank() || weights.dim(1) == 0) {
      throw Error("cannot convolve {} with the weights {}", x.type(), weights.type());
    }
    const std::int64_t spatial = x.rank() - 2;
    const Value padded = padSpatially(x, pads, inputDilations.next(spatial));
    const Value bias = call.has(first + 2) ? call.input(first + 2) : Value{};
    const Value convolved = conv(padded, weights, strides.next(spatial), dilations.next(spatial),
                                 x.dim(1) / weights.dim(1), {.addend = bias});
    const Ints low = joined({0, 0}, outputPads.next(spatial)), high = joined({0, 0}, outputPads.next(spatial));
    Value y = pad(convolved, low, high);
    if (bias && y.id() != convolved.id()) {  // The result's padding gets the bias too.
      const Value isInside = pad(call.builder.fill({DType::Bool, convolved.shape()}, 1), low, high);
      y = select(isInside, y, alongAxis(bias, 1, y.rank()));
    }
    results.push_back(y);
  }
  return results;
}

/// Reorders axis 0 from the gates forget, input, cell, output to ONNX's input, output, forget, cell.
Value inOnnxGateOrder(Value gates) {
  Values parts;
  for (const std::int64_t gate : {1, 3, 0, 2}) parts.push_back(sliceAxis(gates, 0, gate, 1));
  return concat(parts, 0);
}

/// (input [T,N,I], weights [4,I+H,H], biases [4,H], hidden and cell state [2,N,H], lengths [N]), of which the last
/// three are optional. Gives the outputs, or only the last, and the final cell state.
Values lstm(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 3);
  const std::int64_t batch = x.dim(1);
  const std::int64_t inputs = x.dim(2);
  const std::int64_t hidden = call.input(1).dim(-1);
  expectShape("the weights", call.input(1), {4, inputs + hidden, hidden});
  const Value weights = reshape(transpose(inOnnxGateOrder(call.input(1)), {0, 2, 1}), {1, 4 * hidden, inputs + hidden});

  Values operands = {x, sliceAxis(weights, 2, 0, inputs), sliceAxis(weights, 2, inputs, hidden), {}, {}, {}, {}};
  if (call.has(2)) {
    expectShape("the biases", call.input(2), {4, hidden});
    operands[3] = pad(reshape(inOnnxGateOrder(call.input(2)), {1, 4 * hidden}), {0, 0}, {0, 4 * hidden});
  }
  if (call.has(4)) operands[4] = asIndices(call.input(4), "the sequence lengths");
  if (call.has(3)) {
    expectShape("the initial state", call.input(3), {2, batch, hidden});
    operands[5] = sliceAxis(call.input(3), 0, 0, 1);
    operands[6] = sliceAxis(call.input(3), 0, 1, 1);
  }
  const Values results = call.builder.composite("LSTM", 11, operands, {{"hidden_size", hidden}}, 3);
  const Value output = call.attributes.flag("output_full_sequence", true)
                           ? reshape(results[0], {x.dim(0), batch, hidden})
                           : reshape(results[1], {batch, hidden});
  return {output, reshape(results[2], {batch, hidden})};
}

/// For packed sequences: what to add to the scores [B,heads,S,S] so that a token attends only to those with its own
/// number, which operand 0 gives. The formula is that of the custom operator in Graphcore's BERT.
Value attentionMask(const CompositeCall& call) {
  const Value scores = inputOfRank(call, 1, 4);
  const std::int64_t batch = scores.dim(0), length = scores.dim(2);
  const Value numbers = convert(asIndices(call.input(0), "the sequence numbers"), DType::Float32);
  const Value distances = abs(reshape(numbers, {batch, 1, length, 1}) - reshape(numbers, {batch, 1, 1, length}));
  const bool isWide = call.attributes.text("dataType", "") == "FLOAT";
  return convert(tanh(distances) * -10000.0, isWide ? DType::Float32 : DType::Float16);
}

}  // namespace

void addLayers(OpTable& table) {
  define(table, {"ai.graphcore::AttentionMask", 1, "numbers scores", "dataType"}, attentionMask);
  define(table, {"ai.graphcore::ShapedDropout", 1, "x seed", "shape ratio"}, shapedDropout);
  define(table, {"ai.graphcore::MultiConv", 1, "x weights bias ...", "strides dilations inDilations pads outPads"},
         multiConv);
  define(table, {"ai.graphcore::LSTM", 1, "x weights biases state lengths", "output_full_sequence"}, lstm);
}

}  // namespace tilestep::ops::graphcore
