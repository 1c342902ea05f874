#pragma once

#include <map>

#include "emu/lower/collectives/circuit.h"
#include "emu/lower/emitter.h"

namespace tilestep::emu {

/// What the collectives of a program share.
struct Circuits {
  std::map<std::tuple<std::int64_t, std::int64_t, std::int64_t>, Circuit> bySizeStrideAndIpu;
  std::map<Place, BufferId> replicaIndices;
};

/// AllReduce, ReduceScatter, AllGather or AllToAll, by the target's algorithm.
View lowerCollective(Emitter& emitter, Circuits& circuits, const Op& op, const View& x, DType dtype);

}  // namespace tilestep::emu
