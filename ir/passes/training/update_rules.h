#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "ir/core/emit.h"
#include "ir/passes/step.h"

namespace tilestep::passes {

/// Makes the variables that an optimizer needs, and lists them in the step.
class OptimizerVariables {
 public:
  OptimizerVariables(Step& step, const Optimizer& optimizer) : step_(step), optimizer_(optimizer) {}

  const Optimizer& optimizer() const { return optimizer_; }

  /// A number if the hyper-parameter is constant, and otherwise a read of its copy on the builder's IPU.
  Operand hyperParameter(Builder& builder, const std::string& name, const std::string& weight, DType dtype);

  /// Adds state, unless there is a variable of its name already, as in a model that was saved during training.
  VariableId state(Variable variable);

 private:
  Step& step_;
  const Optimizer& optimizer_;
  std::map<std::tuple<std::string, std::string, std::int64_t>, VariableId> hyperParameters_;
};

/// An update that has got as far as the tensor that clipping scales, which differs from rule to rule.
struct PendingUpdate {
  Value clippable;
  std::function<void(Value clipped)> finish;  ///< Emits the rest, in the builder's context at that time.
};

/// Whether the weight's velocity can serve as its accumulator too, if no other replica shares the weight.
bool canAccumulateInVelocity(const Optimizer& optimizer, const std::string& weight);
/// Adds a micro-batch's gradient to such a velocity, and returns the sum.
Value accumulateInVelocity(Builder& builder, OptimizerVariables& variables, VariableId weight, Value gradient);

/// `gradient` is reduced over micro-batches and replicas, but still multiplied by the loss scale. It is unset if it is
/// in the velocity already.
PendingUpdate beginUpdate(Builder& builder, OptimizerVariables& variables, VariableId weight, Value gradient);

/// The sum of the squares of all elements, as a scalar.
Value squaredNorm(Value x);

}  // namespace tilestep::passes
