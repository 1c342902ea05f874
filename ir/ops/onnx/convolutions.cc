#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::onnx {
namespace {

Shape kernelOf(const CompositeCall& call, Value weights) {
  Shape kernel = part(weights.shape(), 2);
  if (const Shape stated = call.attributes.ints("kernel_shape", {}); !stated.empty() && stated != kernel) {
    throw Error("kernel_shape is {}, but the weights are {}", toString(stated), weights.type());
  }
  return kernel;
}

/// Unset if the operand is omitted.
Value biasOf(const CompositeCall& call, std::int64_t operand, std::int64_t channels) {
  if (!call.has(operand)) return {};
  const Value bias = call.input(operand), x = call.input(0);
  expectShape("the bias", bias, {channels});
  if (isFloat(x.dtype()) && !isNarrow(x.dtype()) && bias.dtype() != x.dtype()) {
    throw Error("the bias is {}, but the input is {}", bias.dtype(), x.dtype());
  }
  return bias;
}

Value convolveAndAdd(const CompositeCall& call, Value x, Value weights, Value bias) {
  const Window window = Window::over(call, kernelOf(call, weights), x.shape());
  return conv(window.padded(x, Tensor::scalar(x.dtype(), 0)), weights, window.strides, window.dilations,
              positive(call, "group", 1), {.addend = bias});
}

/// Where an output_shape leaves an odd number of positions to crop, PopART takes the extra one from the other end.
enum class Cropping : std::uint8_t { Onnx, Popart };

/// The window whose padding ConvTranspose crops from its full result.
Window transposedWindow(const CompositeCall& call, Value x, Value weights, Cropping cropping) {
  Window window = Window::over(call, kernelOf(call, weights), x.shape());
  const std::int64_t rank = window.rank();
  const std::string mode = call.attributes.text("auto_pad", "");
  Ints extra = call.attributes.ints("output_padding", {});
  if (extra.empty()) extra.resize(rank);
  Shape wanted = call.attributes.ints("output_shape", {});
  if (std::ssize(wanted) == rank + 2) wanted = part(wanted, 2);
  checkShape(extra);
  checkShape(wanted);
  if (std::ssize(extra) != rank || (!wanted.empty() && std::ssize(wanted) != rank)) {
    throw Error("output_padding and output_shape must have {} numbers each", rank);
  }
  const bool isMirrored = cropping == Cropping::Popart && !wanted.empty();
  if (isMirrored && mode == "VALID") throw Error("auto_pad VALID cannot be used together with an output_shape");
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const std::int64_t size = x.dim(axis + 2);
    const std::int64_t full = (size - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const std::int64_t surplus = full - (wanted.empty() ? size * window.strides[axis] : wanted[axis]);
      window.spread(axis, std::max<std::int64_t>(surplus, 0), (mode != "SAME_UPPER") != isMirrored);
      window.high[axis] += std::min<std::int64_t>(surplus, 0);
    }
    window.high[axis] -= extra[axis];
  }
  return window;
}

/// A plain convolution, by the mirrored kernel, of the input with zeros between its elements.
template <Cropping Rule>
Value convTranspose(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 3);
  const Value weights = inputOfRank(call, 1, x.rank());
  const Window window = transposedWindow(call, x, weights, Rule);
  const std::int64_t groups = positive(call, "group", 1);
  const std::int64_t inputs = divideEvenly(weights.dim(0), groups, "input channels");
  const Value swapped = moveAxis(reshape(weights, joined({groups, inputs, weights.dim(1)}, window.kernel)), 2, 1);
  const Value mirrored =
      reverse(reshape(swapped, joined({groups * weights.dim(1), inputs}, window.kernel)), axesBetween(2, x.rank()));
  Ints low{0, 0};
  Ints high{0, 0};
  Ints interior{0, 0};
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    low.push_back(window.extent(axis) - 1 - window.low[axis]);
    high.push_back(window.extent(axis) - 1 - window.high[axis]);
    interior.push_back(window.strides[axis] - 1);
  }
  return conv(pad(x, low, high, 0, interior), mirrored, Ints(window.rank(), 1), window.dilations, groups,
              {.addend = biasOf(call, 2, mirrored.dim(0))});
}

/// That of the expansion would work on the zeros too. These are the strided convolution that it transposes, and the
/// correlation of the result's gradient with the input.
template <Cropping Rule>
Values convTransposeGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value x = call.input(0), weights = call.input(1), g = gradients[0];
  Values results{fullLike(x, 0), fullLike(weights, 0)};
  if (call.has(2)) {
    const Value sums = reduceSum(widen(g), joined({0}, axesBetween(2, g.rank())), /*keepDims=*/false);
    results.push_back(convert(sums, call.input(2).dtype()));
  }
  if (x.elements() == 0 || g.elements() == 0) return results;
  const Window window = transposedWindow(call, x, weights, Rule);
  const std::int64_t groups = positive(call, "group", 1);
  const Value full = pad(g, joined({0, 0}, window.low), joined({0, 0}, window.high));
  const Shape spatial = part(full.shape(), 2);
  const Value grouped = reshape(full, joined({x.dim(0), groups, weights.dim(1)}, spatial));
  const Value images = reshape(transpose(grouped, joined({2, 1, 0}, axesBetween(3, grouped.rank()))),
                               joined({weights.dim(1), groups * x.dim(0)}, spatial));
  const Ints &tapStrides = window.dilations, &inputDilations = window.strides;
  results[0] = conv(full, weights, window.strides, window.dilations, groups);
  results[1] = moveAxis(conv(images, moveAxis(x, 0, 1), tapStrides, inputDilations, groups), 0, 1);
  return results;
}

Values causalConv(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 3);
  const Value weights = inputOfRank(call, 1, 3);
  const std::int64_t dilation = positive(call, "dilation", 1);
  checkShape({weights.dim(2), dilation});
  const std::int64_t memory = (weights.dim(2) - 1) * dilation;
  if (call.has(3)) expectShape("past_state", call.input(3), {x.dim(0), x.dim(1), memory});
  const Value history = call.has(3) ? concat({call.input(3), x}, 2) : pad(x, {0, 0, memory}, {0, 0, 0});
  if (x.dim(2) == 0) return {x, history};
  const bool activates = choice(call, "activation", {"none", "silu", "swish"}) != "none";
  Value y = conv(history, weights, {1}, {dilation}, x.dim(1),
                 {.addend = biasOf(call, 2, weights.dim(0)), .isWide = activates});
  if (activates) y = convert(call.builder.composite("Swish", 24, {y}).front(), x.dtype());
  return {y, sliceAxis(history, 2, x.dim(2), memory)};
}

/// Adds each kernel position's columns to the pixels that they came from.
Value columnsToImage(const CompositeCall& call) {
  const Value columns = inputOfRank(call, 0, 3);
  const Shape image = call.constant(1).toInts();
  const Window window = Window::over(call, call.constant(2).toInts(), joined({1, 1}, image));
  checkShape(image);
  const Shape steps = window.stepsOver(image);
  const std::int64_t taps = product(window.kernel);
  const std::int64_t channels = divideEvenly(columns.dim(1), taps, "rows");
  const Value blocks = reshape(widen(columns), joined({columns.dim(0), channels, taps}, steps));
  Value sum;
  Ints offset(window.rank(), 0);
  for (std::int64_t tap = 0; tap < taps; ++tap, nextIndex(offset, window.kernel)) {
    Ints low{0, 0};
    Ints high{0, 0};
    Ints interior{0, 0};
    for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
      low.push_back(offset[axis] * window.dilations[axis] - window.low[axis]);
      high.push_back(image[axis] - low.back() - (steps[axis] - 1) * window.strides[axis] - 1);
      interior.push_back(window.strides[axis] - 1);
    }
    const Value spread = pad(pick(blocks, 2, tap), low, high, 0, interior);
    sum = sum ? sum + spread : spread;
  }
  return convert(sum, columns.dtype());
}

}  // namespace

Value convolve(const CompositeCall& call, Value x, Value weights) { return convolveAndAdd(call, x, weights, {}); }

Value addChannelBias(const CompositeCall& call, Value y, std::int64_t operand) {
  const Value bias = biasOf(call, operand, y.dim(1));
  return bias ? y + alongAxis(widen(bias), 1, y.rank()) : y;
}

void addConvolutions(OpTable& table) {
  define(table, {"Conv", 1, "X W B", convolutionAttributes}, [](const CompositeCall& call) {
    const Value weights = inputOfLeastRank(call, 1, 2);
    return convolveAndAdd(call, call.input(0), weights, biasOf(call, 2, weights.dim(0)));
  });
  const std::string transposing = std::string(convolutionAttributes) + " output_padding output_shape";
  define(table, {"ConvTranspose", 1, "X W B", transposing}, convTranspose<Cropping::Onnx>,
         convTransposeGradient<Cropping::Onnx>);
  define(table, {"popart::ConvTranspose", 1, "X W B", transposing}, convTranspose<Cropping::Popart>,
         convTransposeGradient<Cropping::Popart>);
  define(table, {"CausalConvWithState", 27, "input weight bias past_state", "activation dilation"}, causalConv);
  define(table, {"Col2Im", 18, "input image_shape block_shape", "dilations pads strides"}, columnsToImage);
  for (const char* const name : {"Conv", "ConvTranspose"}) {
    table.amend(name, [](Composite& op) { op.multiplies = true; });
  }
}

}  // namespace tilestep::ops::onnx
