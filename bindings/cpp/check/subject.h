#pragma once

#include "bindings/cpp/check/referee.h"
#include "bindings/cpp/model_step.h"

namespace tilestep {

/// A model's step on given inputs, with the reference that its values are judged by.
struct Trial {
  /// Inputs that are not `given` are seeded random.
  Trial(ModelStep modelStep, const Tensors& given);

  /// What the reference starts from.
  interp::Memory memory() const;
  /// How often a replica computes each probed value.
  std::map<ProbeId, double> probeCounts() const;
  /// Micro-batches on each replica.
  std::int64_t batches() const { return product(step.leading()) / reference.program().replicas; }

  ModelStep step;
  Tensors inputs;
  Reference reference;
};

/// The items that each output had, by its name and then by replica.
using Outputs = std::map<std::string, std::map<std::int64_t, std::vector<Tensor>>>;

/// The values under test: those of a backend, or of a dump.
class Subject {
 public:
  virtual ~Subject() = default;

  /// Shows all of them to a new referee.
  virtual Findings judge(const Standard& standard, const Progress& progress) = 0;
  /// Those that it has, once it has been judged.
  virtual Outputs outputs() const = 0;
  /// By name: the values that it has one of for each micro-batch.
  virtual Tensors valuesOfBatch(std::int64_t batch, std::int64_t replica) = 0;
};

/// `trial` must outlive it.
std::unique_ptr<Subject> makeRun(const Trial& trial, const ExecutionOptions& options);

}  // namespace tilestep
