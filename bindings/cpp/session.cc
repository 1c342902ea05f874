#include "tilestep/session.h"

#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/model_step.h"
#include "bindings/cpp/session_options.h"
#include "ir/onnx/annotations.h"
#include "ir/onnx/external_data.h"

namespace tilestep {
namespace {

/// The model, for one set of input shapes.
struct Compiled {
  Compiled(const onnx::Model& model, const SessionOptions& options, const ExecutionOptions& execution,
           const Tensors& inputs)
      : step(model, options, execution.target, inputs),
        executable(step.step().program, execution, step.step().reference, step.step().teams) {}

  Tensors read(bool withOptimizer) {
    Tensors values;
    for (const VariableId id : step.trainingState(withOptimizer)) {
      values[executable.program()[id].name] = executable.read(id, 0);
    }
    return values;
  }

  ModelStep step;
  Executable executable;
  bool hasRun = false;
};

}  // namespace

struct Session::State {
  State(onnx::Model givenModel, const SessionOptions& givenOptions)
      : model(std::move(givenModel)), options(givenOptions), execution(executionOptionsOf(options, model)) {}

  /// The caller has the turn.
  Compiled& compiledFor(const Tensors& inputs) {
    if (!compiled || !compiled->step.suits(inputs)) {
      if (compiled && compiled->hasRun && !options.timingOnly) trained = compiled->read(/*withOptimizer=*/true);
      compiled.reset();
      compiled = std::make_unique<Compiled>(model, options, execution, inputs);
    }
    Executable& executable = compiled->executable;
    executable.checkFits();
    for (const VariableId id : compiled->step.trainingState(/*withOptimizer=*/true)) {
      const auto value = compiled->hasRun ? trained.end() : trained.find(executable.program()[id].name);
      for (std::int64_t replica = 0; value != trained.end() && replica < options.replicas; ++replica) {
        executable.write(id, replica, value->second);
      }
    }
    return *compiled;
  }

  onnx::Model model;
  SessionOptions options;
  ExecutionOptions execution;
  Turns turns;
  std::unique_ptr<Compiled> compiled;
  Tensors trained;  ///< What training has left, while the model is compiled again and until that has run.
};

Session::Session(const std::string& modelPath, const SessionOptions& options)
    : Session(onnx::Model::load(modelPath), options) {}

Session::Session(onnx::Model model, const SessionOptions& options)
    : state_(std::make_unique<State>(std::move(model), options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const onnx::Model& Session::model() const { return state_->model; }

std::vector<std::string> Session::warnings() const {
  if (state_->options.backend == Backend::Interpreter) return {};
  std::vector<std::string> warnings = onnx::annotationWarnings(state_->model);
  if (!state_->options.timingOnly) return warnings;
  if (const std::vector<std::string> absent = onnx::absentIndicesOf(state_->model); !absent.empty()) {
    warnings.push_back(
        fmt::format("{} of the absent tensors, such as '{}', hold integers. Where they are indices, they are "
                    "timed as if they had no pattern, which may cost more.",
                    absent.size(), absent.front()));
  }
  return warnings;
}

Tensors Session::withRandomInputs(const Tensors& given, const Progress& progress) {
  const Tensors inputs = convertInputs(state_->model, given);
  const Interruptible preparing = preparingWith(progress);
  const auto turn = state_->turns.take();
  return state_->compiledFor(inputs).step.withRandomInputs(inputs);
}

Tensors Session::run(const Tensors& inputs, const Progress& progress) {
  const Tensors converted = convertInputs(state_->model, inputs);
  const Interruptible preparing = preparingWith(progress);
  const auto turn = state_->turns.take();
  Compiled& compiled = state_->compiledFor(converted);
  Tensors outputs = compiled.step.run(compiled.executable, converted, {.progress = progress}, compiled.hasRun);
  compiled.hasRun = true;
  state_->trained.clear();
  return outputs;
}

Tensors Session::weights() {
  const auto turn = state_->turns.take();
  if (state_->options.train.empty() || state_->options.timingOnly || !state_->compiled) {
    throw Error("only a session that has trained with values has weights to give");
  }
  return state_->compiled->read(/*withOptimizer=*/false);
}

std::optional<traces::Summary> Session::summary() const {
  const auto turn = state_->turns.take();
  return state_->compiled ? state_->compiled->executable.summary() : std::nullopt;
}

std::vector<std::int64_t> Session::cuts() const {
  const auto turn = state_->turns.take();
  return state_->compiled ? state_->compiled->step.step().cuts : Ints{};
}

std::int64_t Session::cutLimit() const {
  const auto turn = state_->turns.take();
  return state_->compiled ? state_->compiled->step.step().cutLimit : 0;
}

}  // namespace tilestep
