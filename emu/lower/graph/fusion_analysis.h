#pragma once

#include "ir/core/program.h"

namespace tilestep::emu {

/// Which vertices compute each elementwise op of a graph. Positions are indices of ops.
struct Fusions {
  /// By op: the later ops whose vertices compute it in their registers, in order. None if it stores its own result.
  std::vector<Ints> roots;
  /// By op: whether it works in float32 only because its node rounds once, where the vendor's library uses float16.
  std::vector<bool> standsForFloat16;
  /// By value: the last position at which an elementwise or reduce vertex reads it; -1 if none does.
  Ints lastFusedUse;
};

Fusions findFusions(const Graph& graph);

}  // namespace tilestep::emu
