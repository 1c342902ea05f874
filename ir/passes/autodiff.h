#pragma once

#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Emits the gradient of each `wanted` parameter of `forward`, given a run of it: its `arguments`, its `results`, and
/// the gradients of those. An unset Value means no gradient, among those given and those returned.
/// Interior values are computed again, and ops that turn out not to be needed are left for removeDeadOps.
/// Every op is emitted in the builder's context. The graphs that `forward` calls must be in the builder's program.
Values backpropagate(Builder& builder, const Graph& forward, const Values& arguments, const Values& results,
                     const Values& resultGradients, const std::vector<bool>& wanted);

/// Appends the backward pass to the builder's own graph, and returns the gradient of `loss` for each of `wanted`.
/// A gradient op has its forward op's context, in the backward phase, and reads only that op's operands and results.
/// A gradient is summed in the earliest stage that contributes to it.
Values appendGradients(Builder& builder, Value loss, Value lossGradient, const Values& wanted);

}  // namespace tilestep::passes
