#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "ir/core/emit.h"
#include "ir/passes/step.h"

namespace tilestep::passes {

/// Makes the variables that an optimizer needs, and lists them in the step.
class OptimizerVariables {
 public:
  /// With `adaptsLossScale`, the loss scale is multiplied by a variable.
  OptimizerVariables(Step& step, const Optimizer& optimizer, bool adaptsLossScale);

  const Optimizer& optimizer() const { return optimizer_; }

  /// A number if the hyper-parameter is constant, and otherwise a read of its copy on the builder's IPU.
  Operand hyperParameter(Builder& builder, const std::string& name, const std::string& weight, DType dtype);

  struct ScaleFactor {
    VariableId variable;
    OpContext home;  ///< Of its first use, which is the loss.
  };
  /// That variable, once the backward pass has been added.
  const ScaleFactor& scaleFactor() const { return scaleFactor_; }

  /// Adds state, unless there is a variable of its name already, as in a model that was saved during training.
  VariableId state(Variable variable);
  /// Unset if there is no such state yet.
  VariableId find(const std::string& name) const;

 private:
  Value readScaleFactor(Builder& builder);

  Step& step_;
  const Optimizer& optimizer_;
  bool adaptsLossScale_;
  ScaleFactor scaleFactor_;
  std::map<std::tuple<std::string, std::string, std::int64_t>, VariableId> hyperParameters_;
  std::map<std::string, VariableId> named_;
  std::set<VariableId> listed_;
};

/// An update that has got as far as the tensor that clipping scales, which differs from rule to rule.
struct PendingUpdate {
  Value clippable;
  std::function<void(Value clipped)> finish;  ///< Emits the rest, in the builder's context at that time.
};

/// Whether the weight's velocity serves as its accumulator too.
bool accumulatesInVelocity(const Optimizer& optimizer, const std::string& weight);
/// The factor by which `share` of a micro-batch's gradient is added to such a velocity.
Operand velocityGain(Builder& builder, OptimizerVariables& variables, VariableId weight, double share);
VariableId velocityOf(Builder& builder, OptimizerVariables& variables, VariableId weight);

/// What the micro-batches and replicas have found for one weight.
struct ReducedGradient {
  Value value;              ///< Still multiplied by the loss scale.
  double divisor = 1;       ///< Of a mean that has been summed but not yet divided.
  bool isVelocity = false;  ///< The value is the velocity that the gradients were accumulated in.
};

PendingUpdate beginUpdate(Builder& builder, OptimizerVariables& variables, VariableId weight,
                          const ReducedGradient& gradient);

/// The sum of the squares of all elements, as a scalar.
Value squaredNorm(Value x);

}  // namespace tilestep::passes
