#include "bindings/cpp/model_options.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/base/patterns.h"
#include "ir/passes/editing.h"

namespace tilestep {
namespace {

using passes::ExchangeStrategy;

ExchangeStrategy exchangeStrategyOf(Strategy strategy) {
  if (strategy == Strategy::JustInTime) return ExchangeStrategy::JustInTime;
  return strategy == Strategy::OverlapLoops ? ExchangeStrategy::OverlapLoops : ExchangeStrategy::OverlapInnerLoop;
}

std::vector<std::string> namesOf(const std::vector<onnx::Declaration>& declarations) {
  std::vector<std::string> names;
  for (const onnx::Declaration& declaration : declarations) names.push_back(declaration.name);
  return names;
}

std::string filledIn(std::string_view pattern, const std::vector<std::string>& stars) {
  std::string text;
  for (auto star = stars.begin(); const char letter : pattern) text += letter == '*' ? *star++ : std::string(1, letter);
  return text;
}

void checkCarried(const std::string& output, const TensorType& made, const std::string& input,
                  const TensorType& taken) {
  bool fits = made.dtype == taken.dtype && made.rank() == taken.rank();
  std::int64_t longer = 0;
  for (std::int64_t axis = 0; fits && axis < made.rank(); ++axis) {
    fits = made.shape[axis] >= taken.shape[axis];
    longer += made.shape[axis] > taken.shape[axis] ? 1 : 0;
  }
  if (fits && longer <= 1) return;
  throw Error(
      "--carry: the output '{}' is {}, and the input '{}' is {}; they must be alike, but that the output may be "
      "longer on one axis",
      output, made, input, taken);
}

std::string scalarLossOf(onnx::ImportedModel& model, const std::string& loss) {
  Builder builder(model.program, model.forward);
  const ValueId id = passes::findValue(builder.graph(), loss);
  const Value value = builder.value(id);
  if (!id || value.elements() == 1 || !isFloat(value.dtype())) return loss;
  if (const Op* const maker = builder.producerOf(value)) {
    builder.context = passes::contextBeside(maker->context, "ReduceMean", "loss");
  }
  return builder.composite("ReduceMean", 13, {value}, {{"keepdims", 0}}).front().named(loss + " (mean)").name();
}

/// But for the learning rate, the hyper-parameters are PopART's defaults.
passes::Training trainingOf(const SessionOptions& options, onnx::ImportedModel& model) {
  if (model.program.variables.empty()) {
    throw Error("--train: the model has no weight to train; those are its float initializers, but for scalars");
  }
  const bool isSgd = options.optimizer == OptimizerKind::Sgd;
  passes::Optimizer optimizer{.rule = isSgd                                      ? passes::UpdateRule::Sgd
                                      : options.optimizer == OptimizerKind::Adam ? passes::UpdateRule::Adam
                                                                                 : passes::UpdateRule::Lamb,
                              .defaults = {{"learningRate", {options.learningRate.value_or(isSgd ? 0.01 : 0.001)}},
                                           {"weightDecay", {0}},
                                           {"momentum", {0}},
                                           {"dampening", {0}},
                                           {"nesterov", {0}},
                                           {"velocityScaling", {1}},
                                           {"lossScaling", {1}},
                                           {"beta1", {0.9}},
                                           {"beta2", {0.999}},
                                           {"eps", {1e-6}},
                                           {"maxWeightNorm", {10}}}};
  const auto recomputation = options.pipeline ? passes::Recomputation::Pipeline : passes::Recomputation::Standard;
  return {.loss = scalarLossOf(model, options.train),
          .optimizer = std::move(optimizer),
          .reduction = passes::GradientReduction::RunningMean,
          .recomputation = options.recompute ? recomputation : passes::Recomputation::Off};
}

void addStreaming(passes::StepOptions& step, const SessionOptions& options, const emu::Target& target,
                  const Program& model) {
  // IO tiles hold one round at a time, beside their code and the host's data. Compute tiles need room for the work too.
  const std::int64_t tileBytes = target.tile.memoryBytes.count();
  std::int64_t most = step.tilesPerIpu * tileBytes / 8;
  if (options.ioTiles > 0) most = std::min(most, options.ioTiles * tileBytes / 2);
  step.streamedBytes = std::max<std::int64_t>(most, 1);
  step.locations.hasIoTiles = options.ioTiles > 0;
  if (!step.training) return;

  for (passes::LocationSettings* settings :
       {&step.locations.weights, &step.locations.optimizerState, &step.locations.accumulators}) {
    settings->location.isOffChip = true;
  }
  if (step.sharding != passes::Sharding::Off || options.pipeline) return;
  // On one IPU, execution phases load the trained weights ahead. The largest of those must fit the IO tiles.
  std::int64_t total = 0, largest = 0;
  for (const Variable& weight : model.variables) {
    total += weight.type.bytes() / options.tensorParallel;
    largest = std::max(largest, weight.type.bytes() / options.tensorParallel);
  }
  step.sharding = passes::Sharding::Phases;
  step.phases.count =
      std::max<std::int64_t>(std::min(ceilDiv(2 * total, *step.streamedBytes), std::ssize(model.variables)), 2);
  if (largest <= most) step.locations.weights.location.loadTileSet = TileSet::Io;
}

}  // namespace

std::map<std::string, std::string> carriedIn(const onnx::Model& model, const SessionOptions& options) {
  const std::vector<std::string> inputs = namesOf(model.inputs()), outputs = namesOf(model.outputs());
  std::map<std::string, std::string> carried, sources;
  for (const auto& [from, to] : options.carry) {
    if (std::ranges::count(from, '*') != std::ranges::count(to, '*')) {
      throw Error("--carry {}={}: both sides must have the same number of *", from, to);
    }
    Patterns pattern("--carry", {from});
    for (const std::string& output : outputs) {
      if (!pattern.match({output})) continue;
      const std::string input = filledIn(to, matchPattern(from, output).value());
      if (std::ranges::count(inputs, input) == 0) {
        throw Error("--carry: the output '{}' would go to '{}', which is no input{}", output, input,
                    didYouMean(input, inputs));
      }
      if (carried.try_emplace(output, input).first->second != input ||
          sources.try_emplace(input, output).first->second != output) {
        throw Error("--carry pairs '{}' with '{}', and one of them with another too", output, input);
      }
    }
    pattern.checkAllMatched("output");
  }
  return carried;
}

passes::StepOptions stepOptionsOf(const SessionOptions& options, const emu::Target& target, onnx::ImportedModel& model,
                                  const std::map<std::string, std::string>& carried) {
  const Graph& forward = model.program[model.forward];
  const bool annotated = std::ranges::any_of(forward.ops, [](const Op& op) { return op.context.ipu.has_value(); });
  passes::StepOptions step{.batches = options.batches,
                           .innerBatches = options.innerBatches,
                           .replicas = options.replicas,
                           .hostIo = options.hostIo,
                           .takesSeed = model.takesSeed,
                           .sharding = annotated || options.ipus > 1 ? passes::Sharding::Auto : passes::Sharding::Off,
                           .ipus = options.ipus,
                           .cuts = options.cuts,
                           .pipelining = options.pipeline ? passes::Pipelining::Explicit : passes::Pipelining::Off};
  step.tilesPerIpu = target.tile.count - options.ioTiles;
  const passes::HostExchange exchange{.tileSet = options.ioTiles > 0 && options.hostIo ? TileSet::Io : TileSet::Compute,
                                      .strategy = exchangeStrategyOf(options.strategy)};
  for (const std::string& name : model.inputs) step.inputs[name] = exchange;
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const std::string& name = model.outputs[i];
    if (std::ranges::count(step.anchors, name, &passes::Anchor::name) > 0) continue;
    const auto input = carried.find(name);
    if (input == carried.end()) {
      step.anchors.push_back({.name = name, .exchange = exchange});
      continue;
    }
    checkCarried(name, forward[forward.results[i]].type, input->second,
                 forward[passes::findValue(forward, input->second)].type);
    step.anchors.push_back({.name = name, .type = passes::AnchorType::Carried, .input = input->second});
  }
  if (!options.train.empty()) step.training = trainingOf(options, model);
  if (options.streamWeights) {
    addStreaming(step, options, target, model.program);
    return step;
  }
  // The rest of the memory is for code and activations. Training keeps a gradient, and two moments, beside a weight.
  const std::int64_t copies = !step.training ? 1 : options.optimizer == OptimizerKind::Sgd ? 2 : 4;
  step.roomForWeights = step.tilesPerIpu * target.tile.memoryBytes.count() * 4 / 5 * options.tensorParallel / copies;
  return step;
}

}  // namespace tilestep
