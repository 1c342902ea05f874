#pragma once

// Times communication with no model. Each function returns the profile of a timing-only run.

#include "bindings/cpp/executable.h"
#include "emu/lower/traffic.h"
#include "traces/reader.h"

namespace tilestep {

/// One collective of all replicas, from float16 tensors that are spread evenly over the tiles to others that are.
/// `bytes` is the size of its larger side on one replica, and is rounded up to whole elements for each replica.
traces::Profile timeCollective(OpKind kind, std::int64_t bytes, const ExecutionOptions& options);

traces::Profile timeMessages(const emu::Traffic& traffic, const ExecutionOptions& options);

}  // namespace tilestep
