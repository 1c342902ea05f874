#include "tilestep/session.h"

#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/model_step.h"
#include "bindings/cpp/session_options.h"
#include "ir/onnx/annotations.h"

namespace tilestep {
namespace {

/// The model, for one set of input shapes.
struct Compiled {
  Compiled(const onnx::Model& model, const SessionOptions& options, const ExecutionOptions& execution,
           const Tensors& inputs)
      : step(model, options, execution.target, inputs),
        executable(step.step().program, execution, step.step().reference) {}

  ModelStep step;
  Executable executable;
};

}  // namespace

struct Session::State {
  State(onnx::Model givenModel, const SessionOptions& givenOptions)
      : model(std::move(givenModel)), options(givenOptions), execution(executionOptionsOf(options, model)) {}

  /// The caller has the turn.
  Compiled& compiledFor(const Tensors& inputs) {
    if (!compiled || !compiled->step.suits(inputs)) {
      compiled.reset();
      compiled = std::make_unique<Compiled>(model, options, execution, inputs);
    }
    compiled->executable.checkFits();
    return *compiled;
  }

  onnx::Model model;
  SessionOptions options;
  ExecutionOptions execution;
  Turns turns;
  std::unique_ptr<Compiled> compiled;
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
  return onnx::annotationWarnings(state_->model);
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
  return compiled.step.run(compiled.executable, converted, {.progress = progress});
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
