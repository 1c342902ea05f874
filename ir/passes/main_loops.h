#pragma once

#include <map>
#include <string>

#include "ir/passes/step_options.h"

namespace tilestep::passes {

/// The pieces of one run. None has parameters or results, and any may be empty.
struct RunParts {
  GraphId prologue;
  GraphId microBatch;
  GraphId update;  ///< Follows the micro-batches of each batch, if there are several.
  GraphId epilogue;
};

struct LoopSchedule {
  std::int64_t batches = 1;
  std::int64_t innerBatches = 1;
  bool pipelined = false;
  /// For streams on IO tiles. Those that are not listed are just in time.
  std::map<StreamId, ExchangeStrategy> strategies;
};

/// Adds the entry point `name`, which runs the parts in their loops, skewed for pipelining and for overlapped IO.
void addMainLoops(Program& program, const std::string& name, const RunParts& parts, const LoopSchedule& schedule);

}  // namespace tilestep::passes
