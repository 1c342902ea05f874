#pragma once

#include "ir/passes/memory/locations.h"

namespace tilestep::passes {

/// Leaves each replica only its shard of the variables that are sharded.
///
/// The elementwise ops of an update that reads or writes one then work on shards too. The all-reduce of their gradient
/// becomes a reduce-scatter, and a sum over them is followed by the all-reduce of a scalar. They cut their part out of
/// an operand that is whole, and any other op gets a gathered copy.
void shardVariables(Program& program, const std::vector<GraphId>& graphs, const LocatedVariables& located);

}  // namespace tilestep::passes
