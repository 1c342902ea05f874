#pragma once

// The host's view of a variable. An engine knows only what each replica holds on its tiles and in its buffers.

#include "ir/core/engine.h"

namespace tilestep {

/// The whole tensor that `replica` holds, or holds a shard of.
Tensor readWeight(Engine& engine, const Program& program, VariableId id, std::int64_t replica);

/// Of a sharded variable, this writes the shards of all the replicas in the group of `replica`.
void writeWeight(Engine& engine, const Program& program, VariableId id, std::int64_t replica, const Tensor& whole);

}  // namespace tilestep
