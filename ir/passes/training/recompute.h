#pragma once

#include <optional>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// Whether the user asked for this op to be recomputed.
bool isTaggedForRecomputation(const Op& op);

/// Makes backward ops use forward values that are computed again just before them, so that the originals need not be
/// kept. The ops' own tags overrule the options. In a pipeline, `lossStage` is the stage at which the backward pass
/// turns. With execution phases, any mode but Off recomputes each phase whole.
void recompute(Program& program, GraphId graph, const StepOptions& options, std::optional<std::int64_t> lossStage);

}  // namespace tilestep::passes
