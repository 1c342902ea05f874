#pragma once

#include <vector>

#include "ir/passes/main_loops.h"
#include "ir/passes/step.h"

namespace tilestep::passes {

/// Replaces the parameters of the micro-batch: each input is loaded just before its first use, and the seed is drawn
/// from a variable. A parameter that is neither used nor a result is dropped, as the results are.
void addInputs(Step& step, GraphId microBatch, const StepOptions& options);

/// Sends anchors to the host, at the end of the micro-batch or of the run. Returns those that it could not find.
std::vector<Anchor> addAnchors(Step& step, const RunParts& parts, const std::vector<Anchor>& anchors,
                               const StepOptions& options);

/// The strategies of the streams that go through IO tiles.
std::map<StreamId, ExchangeStrategy> strategiesOf(const Step& step, const StepOptions& options);

}  // namespace tilestep::passes
