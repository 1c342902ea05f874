#include <algorithm>
#include <array>
#include <cctype>

#include "ir/core/iterate.h"
#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

using Activation = std::function<Value(Value)>;

struct ActivationKind {
  std::string_view name;
  int parameters;  ///< How many of alpha and beta it takes.
};

constexpr auto activationKinds = std::to_array<ActivationKind>({{"Relu", 0},
                                                                {"Tanh", 0},
                                                                {"Sigmoid", 0},
                                                                {"Softsign", 0},
                                                                {"Softplus", 0},
                                                                {"LeakyRelu", 1},
                                                                {"ThresholdedRelu", 1},
                                                                {"Elu", 1},
                                                                {"Affine", 2},
                                                                {"ScaledTanh", 2},
                                                                {"HardSigmoid", 2}});

const ActivationKind& activationNamed(const std::string& name) {
  const auto sameLetter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const ActivationKind& kind : activationKinds) {
    if (std::ranges::equal(kind.name, name, sameLetter)) return kind;
  }
  throw Error("'{}' is not an activation of ONNX's recurrent layers", name);
}

Value activate(std::string_view name, const Attributes& given, Value x) {
  if (name == "Affine") return x * given.real("alpha", 1) + given.real("beta", 0);
  if (name == "ScaledTanh") return given.real("alpha", 1) * tanh(x * given.real("beta", 1));
  return x.builder().composite(std::string(name), newestOpset, {x}, given).front();
}

/// The activations of all directions in turn. Those with parameters consume the lists of alphas and betas in order.
std::vector<Activation> activationsOf(const CompositeCall& call, const std::vector<std::string>& defaults,
                                      std::int64_t directions) {
  std::vector<std::string> names = call.attributes.texts("activations");
  if (names.empty()) {
    for (std::int64_t i = 0; i < directions; ++i) names.insert(names.end(), defaults.begin(), defaults.end());
  }
  if (names.size() < defaults.size() * directions) {
    throw Error("it needs {} activations, but has {}", defaults.size() * directions, names.size());
  }
  const std::vector<double> alphas = call.attributes.reals("activation_alpha", {});
  const std::vector<double> betas = call.attributes.reals("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const ActivationKind& kind = activationNamed(name);
    Attributes given;
    if (kind.parameters > 0 && alpha != alphas.end()) given.set("alpha", *alpha++);
    if (kind.parameters > 1 && beta != betas.end()) given.set("beta", *beta++);
    activations.emplace_back([&kind, given](Value x) { return activate(kind.name, given, x); });
  }
  return activations;
}

/// One direction of a layer. All its values are widened.
struct Direction {
  const CompositeCall& call;
  std::int64_t hidden;
  std::span<const Activation> activations;
  Value recurrence;  ///< [hidden, gates * hidden].
  Value resetBias;   ///< What a GRU with linear_before_reset adds before it resets: [hidden]. Otherwise unset.
  Value peepholes;   ///< [3 * hidden], or unset.

  Value gate(Value all, std::int64_t first, std::int64_t count = 1) const {
    return sliceAxis(all, -1, first * hidden, count * hidden);
  }
  /// The part that the hidden state has in some gates.
  Value recur(Value state, std::int64_t first, std::int64_t count = 1) const {
    return matmul(state, gate(recurrence, first, count));
  }
  Value fire(std::int64_t activation, Value x) const {
    if (call.attributes.has("clip")) x = clamp(x, -call.attributes.real("clip"), call.attributes.real("clip"));
    return activations[activation](x);
  }
};

struct Cell {
  std::int64_t gates;
  std::int64_t states;
  std::vector<std::string> activations;
  /// The next states, from the input's part in each gate and the present states. The first is the hidden one.
  Values (*step)(const Direction&, Value input, const Values& states);
};

Values rnnStep(const Direction& layer, Value input, const Values& states) {
  return {layer.fire(0, input + layer.recur(states[0], 0))};
}

Values gruStep(const Direction& layer, Value input, const Values& states) {
  const Value h = states[0];
  const Value gates = layer.fire(0, layer.gate(input, 0, 2) + layer.recur(h, 0, 2));
  const Value update = layer.gate(gates, 0);
  const Value reset = layer.gate(gates, 1);
  const Value recalled = layer.resetBias ? reset * (layer.recur(h, 2) + layer.resetBias) : layer.recur(reset * h, 2);
  return {(1 - update) * layer.fire(1, layer.gate(input, 2) + recalled) + update * h};
}

Values lstmStep(const Direction& layer, Value input, const Values& states) {
  const Value gates = input + layer.recur(states[0], 0, 4);
  const auto open = [&](std::int64_t gate, Value cell) {
    Value sum = layer.gate(gates, gate);
    if (layer.peepholes) sum = sum + layer.gate(layer.peepholes, gate) * cell;
    return layer.fire(0, sum);
  };
  // ONNX orders the gates: input, output, forget, cell.
  const Value admit = open(0, states[1]);
  const Value keep = layer.call.attributes.flag("input_forget") ? 1 - admit : open(2, states[1]);
  const Value cell = keep * states[1] + admit * layer.fire(1, layer.gate(gates, 3));
  return {open(1, cell) * layer.activations[2](cell), cell};
}

/// Takes the input to its part in each gate.
struct Projection {
  Value weights;  ///< [features, gates * hidden], widened like the bias.
  Value bias;

  Value of(Value x) const { return matmul(widen(x), weights) + bias; }
};

/// One product for all steps is quickest, but its result is several times the size of the layer's. Past this many
/// elements, each step makes its own part.
constexpr std::int64_t mostProjectedElements = std::int64_t{1} << 24;

/// The hidden state of every step, [time, batch, hidden], and then the final states.
Values overTime(const Cell& cell, const Direction& layer, const Projection& projection, Value x, const Values& states,
                bool backwards) {
  Builder& builder = layer.call.builder;
  const Ints reversed = backwards ? Ints{0} : Ints{};
  const bool projectsAll = x.dim(0) * x.dim(1) <= mostProjectedElements / projection.bias.elements();
  LoopOperands operands{states,
                        {reverse(projectsAll ? projection.of(x) : x, reversed)},
                        {layer.recurrence, layer.resetBias, layer.peepholes}};
  if (!projectsAll) operands.fixed = chained({operands.fixed, {projection.weights, projection.bias}});
  if (layer.call.has(4)) {
    const Value lengths = reshape(layer.call.input(4), {x.dim(1), 1});
    const Value times = convert(positions(builder, x.shape(), 0), lengths.dtype());
    operands.sequences.push_back(reverse(times < lengths, reversed));
  }
  const auto step = [&](Builder& /*inner*/, const LoopOperands& now) -> LoopResults {
    const Direction within{layer.call, layer.hidden, layer.activations, now.fixed[0], now.fixed[1], now.fixed[2]};
    const Value input = projectsAll ? now.sequences[0] : Projection{now.fixed[3], now.fixed[4]}.of(now.sequences[0]);
    Values next = cell.step(within, input, now.states);
    if (now.sequences.size() == 1) return {next, {next[0]}};
    const Value running = now.sequences[1];
    const Value output = select(running, next[0], 0);
    for (std::size_t k = 0; k < next.size(); ++k) next[k] = select(running, next[k], now.states[k]);
    return {next, {output}};
  };
  const LoopResults results = iterate(builder, "time_step", x.dim(0), operands, step);
  return chained({{reverse(results.stacks[0], reversed)}, results.states});
}

Values recurrentLayer(const Cell& cell, const CompositeCall& call) {
  const std::string direction = choice(call, "direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = direction == "bidirectional" ? 2 : 1;
  const std::int64_t batchAxis = call.attributes.flag("layout") ? 0 : 1;
  const Value x = moveAxis(inputOfRank(call, 0, 3), batchAxis, 1);
  const std::int64_t hidden = positive(call, "hidden_size", call.input(2).dim(-1));
  const std::int64_t width = cell.gates * hidden;
  expectShape("W", call.input(1), {directions, width, x.dim(2)});
  expectShape("R", call.input(2), {directions, width, hidden});
  const auto orZeros = [&](std::int64_t operand, const Shape& shape) {
    if (!call.has(operand)) return call.builder.fill({accumulatorOf(x.dtype()), shape}, 0);
    expectShape(fmt::format("operand {}", operand), call.input(operand), shape);
    return widen(call.input(operand));
  };
  const Value biases = orZeros(3, {directions, 2 * width});
  const Shape stateShape = batchAxis == 0 ? Shape{x.dim(1), directions, hidden} : Shape{directions, x.dim(1), hidden};
  const std::vector<Activation> activations = activationsOf(call, cell.activations, directions);

  std::vector<Values> byOutput(1 + cell.states);
  for (std::int64_t index = 0; index < directions; ++index) {
    const auto matrix = [&](std::int64_t operand) {
      return transpose(widen(pick(call.input(operand), 0, index)), {1, 0});
    };
    Direction layer{call, hidden, std::span(activations).subspan(index * cell.activations.size()), matrix(2)};
    if (call.has(7)) layer.peepholes = widen(pick(call.input(7), 0, index));
    // The two biases are added first, as in PopART, so its LSTM gives the same bits from their sum.
    const Value both = pick(biases, 0, index);
    Value recurrentBias = sliceAxis(both, 0, width, width);
    if (call.attributes.flag("linear_before_reset")) {
      layer.resetBias = layer.gate(recurrentBias, 2);
      recurrentBias = pad(layer.gate(recurrentBias, 0, 2), {0}, {hidden});
    }
    Values states;
    for (std::int64_t k = 0; k < cell.states; ++k) {
      states.push_back(pick(orZeros(5 + k, stateShape), 1 - batchAxis, index));
    }
    const Projection projection{matrix(1), sliceAxis(both, 0, 0, width) + recurrentBias};
    const Values results = overTime(cell, layer, projection, x, states, direction == "reverse" || index == 1);
    for (std::size_t k = 0; k < results.size(); ++k) byOutput[k].push_back(results[k]);
  }
  Values outputs;
  for (const Values& parts : byOutput) {
    const Value all = stack(parts, -3);
    outputs.push_back(convert(batchAxis == 0 ? moveAxis(all, -2, 0) : all, call.input(0).dtype()));
  }
  return outputs;
}

void defineLayer(OpTable& table, Signature signature, Cell cell) {
  signature.attributes =
      "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence " +
      signature.attributes;
  define(table, signature, [cell = std::move(cell)](const CompositeCall& call) { return recurrentLayer(cell, call); });
}

}  // namespace

void addRecurrent(OpTable& table) {
  defineLayer(table, {"RNN", 1, "X W R B sequence_lens initial_h"}, {1, 1, {"Tanh"}, rnnStep});
  defineLayer(table, {"GRU", 3, "X W R B sequence_lens initial_h", "linear_before_reset"},
              {3, 1, {"Sigmoid", "Tanh"}, gruStep});
  defineLayer(table, {"LSTM", 1, "X W R B sequence_lens initial_h initial_c P", "input_forget"},
              {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstmStep});
}

}  // namespace tilestep::ops::onnx
