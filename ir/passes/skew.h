#pragma once

#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// When an op of a loop's body runs. That of trip i runs in cycle i + `offset`; within a cycle, ops go by `turn` and
/// then by their order in the body. No op may come before one that it depends on.
struct Slot {
  std::int64_t offset = 0;
  std::int64_t turn = 0;

  auto operator<=>(const Slot&) const = default;
};

/// Where an op that skew emitted comes from.
struct Peeled {
  std::int64_t op = -1;  ///< Its position in the body, or -1 for the loop of the steady state.
  std::int64_t cycle = 0;
};

/// Emits `trips` trips of `body`, which has no parameters or results, with its ops moved to their slots: a fill, a loop
/// over the cycles in which every op is active, and a flush. Values that cross cycles are carried. Pipelining and
/// overlapped IO are both this rewrite. Returns one entry for each op that it appended.
std::vector<Peeled> emitSkewedLoop(Builder& builder, const Graph& body, std::int64_t trips,
                                   const std::vector<Slot>& slots);

}  // namespace tilestep::passes
