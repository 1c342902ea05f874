#pragma once

#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Emits the gradient of each `wanted` parameter of `forward`, given a run of it: its `arguments`, its `results`, and
/// the gradients of those. An unset Value means no gradient, among those given and those returned.
/// Interior values are computed again, as are the results if that list is empty; what is not needed is left for
/// removeDeadOps. Ops go where the builder's context says. The graphs that `forward` calls must be in its program.
Values backpropagate(Builder& builder, const Graph& forward, const Values& arguments, const Values& results,
                     const Values& resultGradients, const std::vector<bool>& wanted);

/// Appends the backward pass to the builder's own graph, and returns the gradient of `loss` for each of `wanted`.
/// A gradient op has its forward op's context, in the backward phase, and reads only that op's operands and results.
/// Each that is returned is a value of its own, made in the earliest stage that contributes to it.
/// `lossGradient` counts as made in the builder's context. `factor`, if set, is a further float32 factor of it, which
/// is applied only where the gradients of the scalars that lead to the loss give way to those of tensors.
Values appendGradients(Builder& builder, Value loss, Value lossGradient, const Values& wanted, Value factor = {});

}  // namespace tilestep::passes
