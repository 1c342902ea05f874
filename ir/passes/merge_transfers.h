#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Makes each run of adjacent host and remote transfers one exchange. A run ends at another tile set, at a transfer
/// that depends on a member, and at any op that does work; constants and variable reads are moved ahead of it.
void mergeTransfers(Graph& graph);

}  // namespace tilestep::passes
