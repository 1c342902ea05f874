#pragma once

#include "ir/passes/memory/locator.h"
#include "ir/passes/training/trained_weight.h"

namespace tilestep::passes {

/// Weights that are updated one straight after the other, and whose gradients share a collective.
using UpdateGroup = std::vector<TrainedWeight*>;

/// The order of the updates. If they follow the micro-batches, each weight's context gets its round as its period.
std::vector<UpdateGroup> orderUpdates(std::vector<TrainedWeight>& weights, const StepOptions& options,
                                      const Locator& locator);

}  // namespace tilestep::passes
