#include "bindings/cpp/model_step.h"

#include <algorithm>

#include "bindings/cpp/compile.h"
#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/model_options.h"
#include "interp/interpreter.h"
#include "ir/base/patterns.h"
#include "ir/passes/precision.h"

namespace tilestep {
namespace {

bool isSameInEveryItem(const Tensor& array, const TensorType& item, std::int64_t items) {
  return std::ranges::all_of(range(items),
                             [&](std::int64_t index) { return array.itemAt(item, index) == array.itemAt(item, 0); });
}

}  // namespace

Interruptible preparingWith(const Progress& progress) {
  return Interruptible([&progress] {
    if (progress) progress(0);
  });
}

ModelStep::ModelStep(const onnx::Model& model, const SessionOptions& options, const emu::Target& target,
                     const Tensors& inputs, const passes::Watch& watch, Folding folding)
    : options_(options), leading_(leadingDimensions(options)), carried_(carriedIn(model, options)) {
  onnx::ImportedModel imported = import(model, inputs);
  weightCount_ = std::ssize(imported.program.variables);
  if (watch.observer) watch.observer("import", imported.program, imported.forward);

  const Graph& forward = imported.program[imported.forward];
  for (std::size_t i = 0; i < imported.inputs.size(); ++i) {
    inputTypes_[imported.inputs[i]] = forward[forward.parameters[i]].type;
  }
  for (std::size_t i = 0; i < imported.outputs.size(); ++i) {
    outputTypes_[imported.outputs[i]] = forward[forward.results[i]].type.dtype;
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

  passes::StepOptions stepOptions = stepOptionsOf(options, target, imported, carried_);
  stepOptions.folds = folding == Folding::On;
  step_ = compile({std::move(imported.program), imported.forward, std::move(stepOptions)}, options, watch);

  const auto seed = static_cast<std::int64_t>(options.seed);
  if (const VariableId variable = step_.seed; variable && !step_.reference.variables.empty()) {
    step_.program.variables[variable.index].initial = step_.reference.variables[variable.index].initial =
        Tensor::fromInts({DType::UInt32, {2}}, {seed, seed >> 32});
  }
}

onnx::ImportedModel ModelStep::import(const onnx::Model& model, const Tensors& inputs) const {
  Patterns frozen("--freeze", options_.freeze);
  onnx::ImportOptions import{.dimensions = options_.dimensions,
                             .initializersAsVariables = !options_.train.empty(),
                             .training = !options_.train.empty(),
                             .seedAsParameter = true,
                             .fixedSeed = options_.seed,
                             .evaluator = interp::evaluate};
  // Exporters also make initializers of the numbers in a formula.
  import.staysConstant = [&](const std::string& name, const TensorType& type) {
    return frozen.match({name}) || type.rank() == 0 || !isFloat(type.dtype) || isNarrow(type.dtype);
  };
  for (const auto& [name, array] : inputs) {
    const TensorType item = import.inputTypes[name] = itemTypeOf(name, array.type(), leadingOf(name));
    if (std::ranges::any_of(carried_, [&input = name](const auto& pair) { return pair.second == input; })) continue;
    import.inputValues[name] = itemOf(array, item, 0);
    if (item.elements() == 1 && !isFloat(item.dtype) && isSameInEveryItem(array, item, product(leading_))) {
      import.flags.insert(name);
    }
  }
  onnx::ImportedModel imported = onnx::importModel(options_.timingOnly ? model.withDeferredWeights() : model, import);
  frozen.checkAllMatched("weight");
  if (options_.backend != Backend::Interpreter && !imported.dataDependentOps.empty()) {
    throw Error("{} has a result whose shape depends on its data, which the emulator cannot run; use the interpreter",
                describe(imported.dataDependentOps.front()));
  }
  return imported;
}

Shape ModelStep::leadingOf(const std::string& input) const {
  if (std::ranges::none_of(carried_, [&](const auto& pair) { return pair.second == input; })) return leading_;
  return options_.replicas > 1 ? Shape{options_.replicas} : Shape{};
}

void ModelStep::checkSpecialization(const Tensors& inputs) const {
  for (const auto& [name, array] : specializedTo_) {
    if (isSameInEveryItem(inputs.at(name), inputTypes_.at(name), product(leading_))) continue;
    throw Error("the values of '{}' decide a shape, so they must be the same in every batch and replica", name);
  }
}

bool ModelStep::suits(const Tensors& inputs) const {
  const auto hasItsType = [&](const auto& input) {
    const auto found = inputTypes_.find(input.first);
    return found != inputTypes_.end() &&
           found->second == itemTypeOf(input.first, input.second.type(), leadingOf(input.first));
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
    inputs[name] = randomInput(name, arrayTypeOf(name, item, leadingOf(name)), options_.seed);
  }
  return inputs;
}

void ModelStep::upload(const Tensors& inputs,
                       const std::function<void(VariableId, std::int64_t, const Tensor&)>& write) const {
  for (const auto& [name, port] : step_.inputs) {
    if (!port.variable || !inputs.contains(name)) continue;
    const Tensor array = passes::narrowed(inputs.at(name), port.type.dtype, name);
    for (const std::int64_t replica : range(options_.replicas)) {
      write(port.variable, replica, itemOf(array, port.type, replica));
    }
  }
}

HostArrays ModelStep::feed(const Tensors& inputs) const {
  HostArrays arrays(step_.reference);
  for (const auto& [name, port] : step_.inputs) {
    if (port.stream) arrays.feed(port.stream, passes::narrowed(inputs.at(name), port.type.dtype, name));
  }
  return arrays;
}

Tensors ModelStep::run(Engine& engine, const Tensors& inputs, const RunHooks& hooks, bool hasRun) const {
  if (options_.timingOnly) {
    engine.run("main", hooks);
    return {};
  }

  for (const auto& [name, port] : step_.inputs) {
    if (!inputs.contains(name) && (!port.isCarried || !hasRun)) {
      throw Error("no data was given for the input '{}'", name);
    }
  }
  HostArrays arrays = feed(inputs);
  upload(inputs, [&](VariableId id, std::int64_t replica, const Tensor& value) { engine.write(id, replica, value); });
  Tensors outputs;
  for (const auto& [name, port] : step_.anchors) {
    const Shape leading = port.isCarried ? leadingOf(carried_.at(name)) : leading_;
    Tensor& array = outputs[name] = Tensor::uninitialized(arrayTypeOf(name, port.type, leading));
    if (port.stream) arrays.collect(port.stream, {array.data(), array.bytes().size()});
  }

  engine.run("main", arrays.hooks(hooks));

  for (const auto& [name, port] : step_.anchors) {
    for (std::int64_t replica = 0; port.variable && replica < options_.replicas; ++replica) {
      const Tensor item = engine.read(port.variable, replica);
      std::copy_n(item.data(), item.bytes().size(), outputs[name].data() + replica * port.type.bytes());
    }
    outputs[name] = outputs[name].converted(outputTypes_.at(name));
  }
  return outputs;
}

std::vector<VariableId> ModelStep::trainingState(bool withOptimizer) const {
  std::vector<VariableId> state;
  for (const std::int64_t index : range(weightCount_)) state.push_back({index});
  if (withOptimizer) state.insert(state.end(), step_.optimizerState.begin(), step_.optimizerState.end());
  return state;
}

}  // namespace tilestep
