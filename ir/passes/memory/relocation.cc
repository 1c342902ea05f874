#include "ir/passes/memory/relocation.h"

#include <algorithm>

#include "ir/passes/copies.h"
#include "ir/passes/memory/activations.h"
#include "ir/passes/memory/merge_collectives.h"
#include "ir/passes/memory/periods.h"
#include "ir/passes/memory/sharding.h"
#include "ir/passes/memory/transfer_schedule.h"
#include "ir/passes/memory/weight_views.h"

namespace tilestep::passes {

Relocation::Relocation(Step& step, const StepOptions& options, const RunParts& parts, GraphId forwardOnly,
                       std::int64_t weightCount, const std::vector<VariableId>& trained)
    : program_(step.program),
      options_(options),
      locator_(options, step),
      microBatches_{parts.microBatch},
      others_{parts.prologue, parts.update, parts.epilogue},
      update_(parts.update) {
  if (forwardOnly) microBatches_.push_back(forwardOnly);
  std::set<VariableId> candidates(step.optimizerState.begin(), step.optimizerState.end());
  // What the model itself writes, as a batch norm does its statistics, follows each replica's own data.
  std::set<VariableId> diverging;
  for (const Op& op : program_[parts.microBatch].ops) {
    if (op.kind == OpKind::VariableWrite && !candidates.contains(op.variable())) diverging.insert(op.variable());
  }
  for (const VariableId weight : trained) diverging.erase(weight);
  for (const std::int64_t index : range(weightCount)) candidates.insert({index});
  located_ = locateVariables(program_, graphs(), candidates, diverging, locator_);
  hasPeriods_ = options.hasPhases() || !located_.empty() ||
                !offChipActivations(program_, program_[parts.microBatch], locator_).empty();
}

std::vector<GraphId> Relocation::graphs() const {
  std::vector<GraphId> all = microBatches_;
  all.insert(all.end(), others_.begin(), others_.end());
  return all;
}

void Relocation::dividePeriods() {
  const bool isPipelined = options_.pipelining != Pipelining::Off;
  std::set<VariableId> viewed;
  for (VariableId id{0}; id.index < std::ssize(program_.variables); ++id.index) {
    // A pipeline that updates in every cycle must keep a view as it was made.
    if (isPipelined ? !options_.training || options_.innerBatches > 1 : located_.contains(id)) viewed.insert(id);
  }
  for (const GraphId graph : microBatches_) {
    if (!viewed.empty()) repeatViews(program_, graph, viewed, options_);
    if (!hasPeriods_) continue;
    orderByPeriod(program_, graph, options_);
    accessOncePerPeriod(program_, graph, located_, residenceOf(options_));
  }
  if (located_.empty()) return;
  for (const GraphId graph : others_) accessOncePerPeriod(program_, graph, located_, 0);
}

void Relocation::shard() { shardVariables(program_, graphs(), located_); }

void Relocation::mergeCollectives() {
  for (const GraphId graph : graphs()) passes::mergeCollectives(program_, graph, options_.collectives);
}

void Relocation::offload() {
  if (!hasPeriods_) return;
  const BatchSerialization& slices = options_.batchSerialization;
  const auto leadOf = [&](const Whereabouts& where) {
    return options_.hasPhases() && where.preloads ? Lead::Phase : Lead::None;
  };
  std::map<RemoteBufferId, Lead> leads;
  moveVariablesOffChip(program_, graphs(), located_);
  for (const auto& [id, where] : located_) leads[program_[id].location.buffer] = leadOf(where);
  for (const GraphId graph : microBatches_) {
    for (const auto& [buffer, where] : offloadActivations(program_, graph, locator_, residenceOf(options_))) {
      leads[buffer] = slices.factor < 2 || !slices.movesSlices ? leadOf(where)
                      : slices.overlaps                        ? Lead::Slice
                                                               : Lead::None;
    }
  }

  for (const GraphId graph : graphs()) insertHandOvers(program_, graph);
  for (const GraphId graph : microBatches_) {
    // The next phase's IPU must have its operands before this one's stores begin.
    if (options_.hasPhases()) insertCopies(program_, graph);
    if (options_.hasPhases() || slices.overlaps) scheduleTransfers(program_, graph, leads, options_);
  }
  if (options_.training) scheduleRounds(program_, update_, options_.training->updateSchedule);
}

}  // namespace tilestep::passes
