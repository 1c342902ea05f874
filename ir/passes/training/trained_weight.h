#pragma once

#include <string>
#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// What the parts of the optimizer know of one weight.
struct TrainedWeight {
  VariableId variable;
  std::string name;
  TensorType type;
  OpContext context;  ///< Of its update: on its own IPU, in the last stage and phase that add to its gradient.
  ReplicaGroups sharers;
  const Op* naming = nullptr;  ///< The op whose operand is its gradient.
  const Op* last = nullptr;    ///< The last op that reads the weight or works on its gradient.

  /// One, or the slices of `axis` if the gradient comes in those.
  std::vector<VariableId> accumulators;
  std::int64_t axis = 0;
  bool isInVelocity = false;  ///< The accumulator, and in the end the gradient, is the weight's velocity.
  bool averages = false;      ///< Replicas take the mean of what they have, rather than the sum.
  bool isReduced = false;     ///< The accumulator holds the terms of all replicas.
};

}  // namespace tilestep::passes
