#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Moves the ops that work on weights alone to just before their first reader. Quantisers put all their
/// DequantizeLinear nodes at the top, where every wide weight would be live at once, and on the first IPU.
void sinkWeightWork(Program& program, GraphId id);

}  // namespace tilestep::passes
