#pragma once

#include <string>
#include <vector>

#include "bindings/cpp/executable.h"
#include "bindings/cpp/host_arrays.h"
#include "ir/base/interruption.h"
#include "ir/onnx/import.h"
#include "ir/passes/pipeline.h"
#include "tilestep/session.h"

namespace tilestep {

/// Lets `progress` interrupt the work that comes before a run, and that counts as none of it.
Interruptible preparingWith(const Progress& progress);

/// An ONNX model, specialised to some inputs, inside the loops and transfers of one run. All `inputs` here are host
/// arrays that convertInputs gave.
class ModelStep {
 public:
  enum class Folding : std::uint8_t { On, Off };

  /// `watch` sees "import" as the first pass.
  ModelStep(const onnx::Model& model, const SessionOptions& options, const emu::Target& target, const Tensors& inputs,
            const passes::Watch& watch = {}, Folding folding = Folding::On);

  const passes::Step& step() const { return step_; }
  /// The dimensions that host arrays have in front of the model's own. Those that are carried have only the replicas.
  const Shape& leading() const { return leading_; }
  Shape leadingOf(const std::string& input) const;
  /// The names of all of the model's values, including those that were folded away.
  const std::vector<std::string>& valueNames() const { return valueNames_; }

  /// Whether these inputs would give the same program.
  bool suits(const Tensors& inputs) const;

  Tensors withRandomInputs(Tensors inputs) const;

  /// Gives `write` each replica's value of the inputs that are variables. A carried one that is missing is left as it
  /// is.
  void upload(const Tensors& inputs, const std::function<void(VariableId, std::int64_t, const Tensor&)>& write) const;
  /// Serves the input streams from `inputs`, which must outlive the result.
  HostArrays feed(const Tensors& inputs) const;

  /// `engine` runs the step's program, as the host sees it. If it `hasRun`, carried inputs may be left out.
  Tensors run(Engine& engine, const Tensors& inputs, const RunHooks& hooks, bool hasRun = false) const;

  /// The model's weights, if it is trained, and then what the optimizer keeps.
  std::vector<VariableId> trainingState(bool withOptimizer) const;

 private:
  onnx::ImportedModel import(const onnx::Model& model, const Tensors& inputs) const;
  void checkSpecialization(const Tensors& inputs) const;

  SessionOptions options_;
  Shape leading_;
  std::map<std::string, std::string> carried_;    ///< From output to input.
  std::map<std::string, TensorType> inputTypes_;  ///< Of one micro-batch, as the host has it.
  std::map<std::string, DType> outputTypes_;
  std::int64_t weightCount_ = 0;
  std::vector<std::string> overriddenDefaults_;  ///< Inputs that were given although they have an initializer.
  Tensors specializedTo_;
  std::vector<std::string> valueNames_;
  passes::Step step_;
};

}  // namespace tilestep
