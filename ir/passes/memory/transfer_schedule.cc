#include "ir/passes/memory/transfer_schedule.h"

#include <algorithm>
#include <optional>

#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"
#include "ir/passes/ordering.h"

namespace tilestep::passes {
namespace {

/// The order within a lap. Hand-overs hold both tile sets, so they keep clear of the transfers that overlap.
enum class Slot : std::uint8_t { HandIn, EarlyStore, EarlyLoad, Compute, Load, Collective, Update, HandOut, Store };

Turn turnOf(std::int64_t lap, Slot slot) { return {lap, static_cast<std::int64_t>(slot)}; }

/// A *lap* is a period, or if slices overlap, one slice's share of it.
class Scheduler {
 public:
  Scheduler(const Graph& graph, const std::map<RemoteBufferId, Lead>& leads, const StepOptions& options)
      : graph_(graph),
        flow_(graph),
        leads_(leads),
        schedule_(options.hasPhases() ? options.phases.schedule : PhaseSchedule::Interleaving) {
    for (const Op& op : graph.ops) {
      const std::optional<std::int64_t> slice =
          options.batchSerialization.overlaps ? op.context.annotations.batchSlice : std::nullopt;
      const bool opensPeriod = laps_.empty() || periodOf(op) > laps_.back().period;
      if (opensPeriod || (slice && !isSource(op) && laps_.back().slice.value_or(*slice) != *slice)) {
        laps_.push_back({periodOf(op), stageOf(op), opensPeriod ? std::ssize(laps_) : laps_.back().firstOfPeriod});
      }
      if (slice && !isSource(op)) laps_.back().slice = slice;
      if (op.kind < OpKind::Copy || op.kind == OpKind::Composite) laps_.back().ipu = op.context.place().ipu;
      lapOfOp_.push_back(std::ssize(laps_) - 1);
    }
  }

  std::vector<std::optional<Turn>> turns() {
    std::vector<std::optional<Turn>> all;
    for (const Op& op : graph_.ops) all.push_back(isSource(op) ? std::nullopt : wantedBy(op, lapOfOp_[all.size()]));
    return all;
  }

 private:
  struct Lap {
    std::int64_t period = 0;
    std::int64_t stage = 0;
    std::int64_t firstOfPeriod = 0;
    std::optional<std::int64_t> slice;
    std::int64_t ipu = 0;
  };

  bool batches() const { return schedule_ != PhaseSchedule::Interleaving; }

  /// Whether a transfer runs on other tiles than those that compute in a lap, or is to join the others there anyway.
  bool goesBefore(const Op& transfer, std::int64_t lap) const {
    return schedule_ == PhaseSchedule::BatchClusteredIo || transfer.context.place() != Place{laps_[lap].ipu};
  }

  std::optional<Turn> wantedBy(const Op& op, std::int64_t lap) {
    if (op.kind == OpKind::RemoteLoad) return ofLoad(op, lap);
    if (op.kind == OpKind::RemoteStore) return ofStore(op, lap);
    if (const auto early = arriving_.find(op.inputs.empty() ? ValueId{} : op.inputs[0]); early != arriving_.end()) {
      const std::int64_t needed = early->second;
      if (op.kind == OpKind::Copy) return turnOf(needed, Slot::HandIn);
      if (op.kind == OpKind::AllGather || isMovement(op.kind)) arriving_[op.outputs[0]] = needed;
      if (op.kind == OpKind::AllGather) return turnOf(needed - 1, Slot::Collective);
      if (isMovement(op.kind)) return std::nullopt;
    }
    if (op.kind == OpKind::Copy) {
      const std::vector<const Op*>& users = flow_.consumersOf(op.outputs[0]);
      if (!users.empty() && users[0]->kind == OpKind::RemoteStore && isDeferred(*users[0])) {
        return turnOf(lap, Slot::HandOut);
      }
      if (flow_.producerOf(op.inputs[0])->context.ipu != op.context.ipu) return turnOf(lap, Slot::HandIn);
    }
    if (!batches() || op.context.phase != Phase::Update) return turnOf(lap, Slot::Compute);
    return turnOf(lap, isCollective(op.kind) || isMovement(op.kind) ? Slot::Collective : Slot::Update);
  }

  Turn ofLoad(const Op& op, std::int64_t lap) {
    const Lead lead = leads_.at(op.remoteBuffer());
    const std::int64_t needed = lead == Lead::Phase ? laps_[lap].firstOfPeriod : lap, before = needed - 1;
    if (lead == Lead::None || (before >= 0 && laps_[before].stage != laps_[lap].stage)) {
      if (!batches()) return turnOf(lap, Slot::Compute);
      const bool isEarly = op.context.phase != Phase::Update || schedule_ == PhaseSchedule::BatchClusteredIo;
      return turnOf(lap, isEarly ? Slot::EarlyLoad : Slot::Load);
    }
    arriving_[op.outputs[0]] = needed;
    if (before < 0 || !goesBefore(op, before)) return turnOf(before, Slot::Load);
    return turnOf(lead == Lead::Phase ? laps_[before].firstOfPeriod : before, Slot::EarlyLoad);
  }

  bool isDeferred(const Op& store) const {
    return batches() || (store.context.tileSet == TileSet::Io && leads_.at(store.remoteBuffer()) != Lead::None);
  }

  Turn ofStore(const Op& op, std::int64_t lap) const {
    if (!isDeferred(op)) return turnOf(lap, Slot::Compute);
    const std::int64_t next = lap + 1;
    const bool overlaps = next < std::ssize(laps_) && laps_[next].stage == laps_[lap].stage && goesBefore(op, next);
    return overlaps ? turnOf(next, Slot::EarlyStore) : turnOf(lap, Slot::Store);
  }

  const Graph& graph_;
  const Dataflow flow_;
  const std::map<RemoteBufferId, Lead>& leads_;
  PhaseSchedule schedule_;
  std::vector<Lap> laps_;
  Ints lapOfOp_;
  std::map<ValueId, std::int64_t> arriving_;  ///< What is loaded ahead, with the lap that it is for.
};

}  // namespace

void scheduleTransfers(Program& program, GraphId microBatch, const std::map<RemoteBufferId, Lead>& leads,
                       const StepOptions& options) {
  if (std::ranges::none_of(program[microBatch].ops, isRemote)) return;
  reorder(program, microBatch, Scheduler(program[microBatch], leads, options).turns());
}

void scheduleRounds(Program& program, GraphId update, UpdateSchedule schedule) {
  std::vector<std::optional<Turn>> wanted;
  for (const Op& op : program[update].ops) {
    const Slot slot = !isRemote(op) || periodOf(op) == 0 ? Slot::Compute
                      : op.kind == OpKind::RemoteLoad    ? Slot::EarlyLoad
                                                         : Slot::Store;
    wanted.push_back(isSource(op) ? std::nullopt : std::optional(turnOf(periodOf(op), slot)));
  }
  reorder(program, update, wanted);
  if (schedule != UpdateSchedule::OverlapMemory) return;

  // The stores of one round must have made room before the loads of the next begin.
  const Op* previous = nullptr;
  for (Op& op : program[update].ops) {
    if (!isRemote(op)) continue;
    if (previous != nullptr && periodOf(*previous) != periodOf(op)) op.attributes.set("merged", 0);
    previous = &op;
  }
}

}  // namespace tilestep::passes
