#pragma once

#include "ir/passes/main_loops.h"
#include "ir/passes/memory/locations.h"

namespace tilestep::passes {

/// Puts the tensors of a step where its options want them, in passes that run in the order of these methods.
class Relocation {
 public:
  /// `forwardOnly` is a second micro-batch, or unset. The model's own variables are the first `weightCount`, and the
  /// optimizer writes those in `trained`.
  Relocation(Step& step, const StepOptions& options, const RunParts& parts, GraphId forwardOnly,
             std::int64_t weightCount, const std::vector<VariableId>& trained);

  void dividePeriods();
  void shard();
  void mergeCollectives();
  void offload();

 private:
  std::vector<GraphId> graphs() const;

  Program& program_;
  const StepOptions& options_;
  Locator locator_;
  std::vector<GraphId> microBatches_;
  std::vector<GraphId> others_;
  GraphId update_;
  LocatedVariables located_;
  bool hasPeriods_ = false;
};

}  // namespace tilestep::passes
