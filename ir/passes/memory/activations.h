#pragma once

#include <map>

#include "ir/passes/memory/locator.h"

namespace tilestep::passes {

/// The computed values of a micro-batch that leave the chip while no op needs them.
std::map<ValueId, Whereabouts> offChipActivations(const Program& program, const Graph& microBatch,
                                                  const Locator& locator);

/// Stores each of those where it is made and loads it for each later period that reads it, unless it was in use at most
/// `residence` periods before. A later stage of a pipeline is left to its stash. Returns the new buffers.
std::map<RemoteBufferId, Whereabouts> offloadActivations(Program& program, GraphId microBatch, const Locator& locator,
                                                         std::int64_t residence);

}  // namespace tilestep::passes
