#pragma once

#include <map>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// How far ahead of its first reader a tensor is loaded.
enum class Lead : std::uint8_t { None, Slice, Phase };

/// Moves the remote transfers of a micro-batch, and the work that goes with them, to their places in its phases and
/// slices. A transfer that other tiles can do while a phase computes comes before that phase, since barriers complete
/// in program order.
void scheduleTransfers(Program& program, GraphId microBatch, const std::map<RemoteBufferId, Lead>& leads,
                       const StepOptions& options);

/// Makes neighbours of the loads of each round of an update, and of its stores, so that they merge and their IPUs
/// transfer at the same time. Round 0 is left as it is.
void scheduleRounds(Program& program, GraphId update, UpdateSchedule schedule);

}  // namespace tilestep::passes
