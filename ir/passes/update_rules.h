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

  /// Adds state, unless the model came with a variable of its name.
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

/// Whether the rule keeps one tensor for this weight that PopART uses as its accumulator too.
bool hasCombinedVelocity(const Optimizer& optimizer, const std::string& weight);

/// `gradient` is reduced over micro-batches and replicas, but still multiplied by the loss scale.
PendingUpdate beginUpdate(Builder& builder, OptimizerVariables& variables, VariableId weight, Value gradient);

/// The sum of the squares of all elements, as a scalar.
Value squaredNorm(Value x);

}  // namespace tilestep::passes
