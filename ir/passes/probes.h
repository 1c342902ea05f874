#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// Gives a probe to each value that an op computes, and to each view that has a name. Later passes may
/// hand a probe on to a value that has the same elements in another shape.
void markProbes(Program& program);

/// How often a replica computes each probed value while it runs `root`. Both arms of a branch count.
std::map<ProbeId, double> probeCounts(const Program& program, GraphId root);

}  // namespace tilestep::passes
