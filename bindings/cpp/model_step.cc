#include "bindings/cpp/model_step.h"

#include <algorithm>

#include "bindings/cpp/compile.h"
#include "bindings/cpp/host_tensors.h"
#include "interp/interpreter.h"
#include "ir/onnx/import.h"

namespace tilestep {
namespace {

using passes::ExchangeStrategy;

ExchangeStrategy exchangeStrategyOf(Strategy strategy) {
  if (strategy == Strategy::JustInTime) return ExchangeStrategy::JustInTime;
  return strategy == Strategy::OverlapLoops ? ExchangeStrategy::OverlapLoops : ExchangeStrategy::OverlapInnerLoop;
}

passes::StepOptions stepOptionsOf(const SessionOptions& options, const emu::Target& target,
                                  const onnx::ImportedModel& model) {
  const bool annotated =
      std::ranges::any_of(model.program[model.forward].ops, [](const Op& op) { return op.context.ipu.has_value(); });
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
  for (const std::string& name : model.outputs) {
    if (std::ranges::count(step.anchors, name, &passes::Anchor::name) == 0) {
      step.anchors.push_back({.name = name, .exchange = exchange});
    }
  }
  return step;
}

onnx::ImportedModel importFor(const onnx::Model& model, const SessionOptions& options, const Tensors& inputs) {
  const Shape leading = leadingDimensions(options);
  onnx::ImportOptions import{.dimensions = options.dimensions,
                             .seedAsParameter = true,
                             .fixedSeed = options.seed,
                             .evaluator = interp::evaluate};
  for (const auto& [name, array] : inputs) {
    import.inputValues[name] = itemOf(array, itemTypeOf(name, array.type(), leading), 0);
  }
  onnx::ImportedModel imported = onnx::importModel(model, import);
  if (options.backend != Backend::Interpreter && !imported.dataDependentOps.empty()) {
    throw Error("{} has a result whose shape depends on its data, which the emulator cannot run; use the interpreter",
                describe(imported.dataDependentOps.front()));
  }
  return imported;
}

}  // namespace

Interruptible preparingWith(const Progress& progress) {
  return Interruptible([&progress] {
    if (progress) progress(0);
  });
}

ModelStep::ModelStep(const onnx::Model& model, const SessionOptions& options, const emu::Target& target,
                     const Tensors& inputs, const passes::Watch& watch, Folding folding)
    : options_(options), leading_(leadingDimensions(options)) {
  onnx::ImportedModel imported = importFor(model, options, inputs);
  if (watch.observer) watch.observer("import", imported.program, imported.forward);

  const Graph& forward = imported.program[imported.forward];
  for (std::size_t i = 0; i < imported.inputs.size(); ++i) {
    inputTypes_[imported.inputs[i]] = forward[forward.parameters[i]].type;
  }
  for (const onnx::Declaration& input : model.optionalInputs()) {
    if (inputs.contains(input.name)) overriddenDefaults_.push_back(input.name);
  }
  for (const std::string& name : imported.specializedInputs) {
    specializedTo_[name] = Tensor::fromBytes(inputs.at(name).type(), inputs.at(name).bytes());
  }
  checkSpecialization(inputs);
  for (const Graph& graph : imported.program.graphs) {
    for (const ValueInfo& value : graph.values) {
      if (!value.name.empty()) valueNames_.push_back(value.name);
    }
  }

  passes::StepOptions stepOptions = stepOptionsOf(options, target, imported);
  stepOptions.folds = folding == Folding::On;
  step_ = compile({std::move(imported.program), imported.forward, std::move(stepOptions)}, options, watch);

  const auto seed = static_cast<std::int64_t>(options.seed);
  if (const VariableId variable = step_.seed; variable && !step_.reference.variables.empty()) {
    step_.program.variables[variable.index].initial = step_.reference.variables[variable.index].initial =
        Tensor::fromInts({DType::UInt32, {2}}, {seed, seed >> 32});
  }
}

void ModelStep::checkSpecialization(const Tensors& inputs) const {
  for (const auto& [name, array] : specializedTo_) {
    const TensorType& item = inputTypes_.at(name);
    for (std::int64_t index = 1; index < product(leading_); ++index) {
      if (itemOf(inputs.at(name), item, index) != itemOf(array, item, 0)) {
        throw Error("the values of '{}' decide a shape, so they must be the same in every batch and replica", name);
      }
    }
  }
}

bool ModelStep::suits(const Tensors& inputs) const {
  const auto hasItsType = [&](const auto& input) {
    const auto found = inputTypes_.find(input.first);
    return found != inputTypes_.end() && found->second == itemTypeOf(input.first, input.second.type(), leading_);
  };
  const auto isUnchanged = [&](const auto& input) {
    return inputs.contains(input.first) && inputs.at(input.first) == input.second;
  };
  return std::ranges::all_of(inputs, hasItsType) && std::ranges::all_of(specializedTo_, isUnchanged) &&
         std::ranges::all_of(overriddenDefaults_, [&](const std::string& name) { return inputs.contains(name); });
}

Tensors ModelStep::withRandomInputs(Tensors inputs) const {
  for (const auto& [name, item] : inputTypes_) {
    if (inputs.contains(name)) continue;
    inputs[name] = randomInput(name, arrayTypeOf(name, item, leading_), options_.seed);
  }
  return inputs;
}

HostArrays ModelStep::feed(const Tensors& inputs) const {
  HostArrays arrays(step_.program);
  for (const auto& [name, port] : step_.inputs) {
    if (!inputs.contains(name)) throw Error("no data was given for the input '{}'", name);
    if (port.stream) arrays.feed(port.stream, inputs.at(name).bytes());
  }
  return arrays;
}

Tensors ModelStep::run(Engine& engine, const Tensors& inputs, const RunHooks& hooks) const {
  if (options_.timingOnly) {
    engine.run("main", hooks);
    return {};
  }

  HostArrays arrays = feed(inputs);
  for (const auto& [name, port] : step_.inputs) {
    for (std::int64_t replica = 0; port.variable && replica < options_.replicas; ++replica) {
      engine.write(port.variable, replica, itemOf(inputs.at(name), port.type, replica));
    }
  }
  Tensors outputs;
  for (const auto& [name, port] : step_.anchors) {
    Tensor& array = outputs[name] = Tensor::uninitialized(arrayTypeOf(name, port.type, leading_));
    if (port.stream) arrays.collect(port.stream, {array.data(), array.bytes().size()});
  }

  engine.run("main", arrays.hooks(hooks));

  for (const auto& [name, port] : step_.anchors) {
    for (std::int64_t replica = 0; port.variable && replica < options_.replicas; ++replica) {
      const Tensor item = engine.read(port.variable, replica);
      std::ranges::copy(item.bytes(), outputs[name].data() + replica * port.type.bytes());
    }
  }
  return outputs;
}

}  // namespace tilestep
