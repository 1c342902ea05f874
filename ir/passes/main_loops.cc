#include "ir/passes/main_loops.h"

#include <algorithm>
#include <limits>

#include "ir/base/error.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/outline.h"
#include "ir/passes/skew.h"

namespace tilestep::passes {
namespace {

/// The order of a cycle. Barriers complete in program order, so a transfer hides only behind the compute that follows
/// it, and the hand-overs, which stall both tile sets, come after that.
enum class Turn : std::uint8_t {
  Load,
  HandIn,
  OverlappedStore,
  OverlappedLoad,
  Compute,
  HandOut,
  Store,
  OverlappedHandIn,
  OverlappedHandOut,
  LinkCopy,
};
constexpr std::int64_t turnsPerCycle = static_cast<std::int64_t>(Turn::LinkCopy) + 1;

/// What an op of a micro-batch does, as far as the schedule cares.
struct Role {
  Turn turn = Turn::Compute;
  std::int64_t offset = 0;
  ExchangeStrategy strategy = ExchangeStrategy::JustInTime;

  Slot slot() const { return {offset, static_cast<std::int64_t>(turn)}; }
};

/// The host transfer that `op` is, or hands over for; or null.
const Op* transferBehind(const Dataflow& flow, const Op& op) {
  const Op* transfer = &op;
  if (op.kind == OpKind::Copy) {
    const bool handsOut = op.context.tileSet == TileSet::Io;
    transfer = handsOut ? flow.consumersOf(op.outputs[0]).front() : flow.producerOf(op.inputs[0]);
    if (transfer->context.tileSet != TileSet::Io) return nullptr;
  }
  return transfer->kind == OpKind::HostLoad || transfer->kind == OpKind::HostStore ? transfer : nullptr;
}

Role roleOf(const Dataflow& flow, const Op& op, const LoopSchedule& schedule) {
  const std::int64_t stage = stageOf(op);
  const bool isCopy = op.kind == OpKind::Copy;
  const Op* transfer = transferBehind(flow, op);
  const bool entersStage = isCopy && stageOf(*flow.producerOf(op.inputs[0])) != stage;
  if (transfer == nullptr && entersStage && schedule.pipelined) return {Turn::LinkCopy, stage - 1};
  if (transfer == nullptr) return {Turn::Compute, stage};

  const bool isInput = transfer->kind == OpKind::HostLoad;
  const auto listed = schedule.strategies.find(transfer->stream());
  if (listed != schedule.strategies.end() && listed->second != ExchangeStrategy::JustInTime) {
    if (isInput) return {isCopy ? Turn::OverlappedHandIn : Turn::OverlappedLoad, stage - 1, listed->second};
    return isCopy ? Role{Turn::OverlappedHandOut, stage, listed->second}
                  : Role{Turn::OverlappedStore, stage + 1, listed->second};
  }
  if (!schedule.pipelined) return {Turn::Compute, stage};
  if (isInput) return {isCopy ? Turn::HandIn : Turn::Load, stage};
  return {isCopy ? Turn::HandOut : Turn::Store, stage};
}

std::vector<Role> rolesOf(const Graph& body, const LoopSchedule& schedule) {
  const Dataflow flow(body);
  std::vector<Role> roles;
  for (const Op& op : body.ops) roles.push_back(roleOf(flow, op, schedule));
  return roles;
}

std::vector<Slot> slotsOf(const std::vector<Role>& roles) {
  std::vector<Slot> slots;
  for (const Role& role : roles) slots.push_back(role.slot());
  return slots;
}

/// A copy of the micro-batch in which each stage is one call, so that peeling repeats only that.
GraphId outlineStages(Program& program, GraphId microBatch, const LoopSchedule& schedule) {
  const GraphId body = addCopyOf(program, microBatch);
  sortOps(program[body], slotsOf(rolesOf(program[body], schedule)));
  std::vector<std::string> callees;
  for (const Role& role : rolesOf(program[body], schedule)) {
    const std::string callee = schedule.pipelined ? fmt::format("stage{}", role.offset) : "compute";
    callees.push_back(role.turn == Turn::Compute ? callee : "");
  }
  outline(program, body, callees);
  return body;
}

/// The slots, in the loop over batches, of the ops that skewing the inner loop left in a batch. The loads that precede
/// a batch's first compute join the last cycle of the batch before, and the stores that follow its last compute join
/// the first cycle of the next. Each stream's transfers thus stay in order.
std::vector<Slot> slotsAcrossBatches(const std::vector<Peeled>& peeled, const std::vector<Role>& roles,
                                     std::int64_t trips) {
  constexpr std::int64_t firstCycle = 0;
  std::int64_t lastCycle = trips - 1;
  for (const Role& role : roles) {
    if (role.turn == Turn::Compute) lastCycle = std::max(lastCycle, role.offset + trips - 1);
  }
  std::vector<Slot> slots;
  for (const auto [op, cycle] : peeled) {
    const Role role = op < 0 ? Role{} : roles[op];
    const bool mayMove = role.strategy == ExchangeStrategy::OverlapLoops;
    const auto turnIn = [&](std::int64_t joined) { return joined * turnsPerCycle + role.slot().turn; };
    if (mayMove && cycle < firstCycle) {
      slots.push_back({-1, turnIn(lastCycle)});
    } else if (mayMove && cycle > lastCycle && role.turn == Turn::OverlappedStore) {
      slots.push_back({1, turnIn(firstCycle)});
    } else {
      slots.push_back({0, turnIn(cycle)});
    }
  }
  return slots;
}

class LoopNest {
 public:
  LoopNest(Program& program, const RunParts& parts, const LoopSchedule& schedule)
      : program_(program), parts_(parts), schedule_(schedule) {}

  void emit(Builder& builder) const {
    if (schedule_.innerBatches == 1) {
      emitMicroBatches(builder, schedule_.batches);
      return;
    }
    const GraphId batch = program_.addGraph("batch");
    Builder inner(program_, batch);
    std::vector<Slot> slots = emitMicroBatches(inner, schedule_.innerBatches);
    if (!program_[parts_.update].ops.empty()) {
      inner.context = contextBeside({.ipu = 0, .phase = Phase::Update}, "Call", "update");
      inner.call(parts_.update, {});
      slots.push_back({0, std::numeric_limits<std::int64_t>::max()});
    }
    if (schedule_.batches > 1 && std::ranges::any_of(slots, [](Slot slot) { return slot.offset != 0; })) {
      builder.context = loopContext("batches");
      emitSkewedLoop(builder, program_[batch], schedule_.batches, slots);
    } else {
      emitPlainLoop(builder, batch, schedule_.batches, "batches");
    }
  }

 private:
  static OpContext loopContext(std::string name) { return contextBeside({.ipu = 0}, "Loop", std::move(name)); }

  void emitPlainLoop(Builder& builder, GraphId body, std::int64_t trips, std::string name) const {
    builder.context = loopContext(std::move(name));
    if (trips == 1) {
      inlineGraph(builder, program_[body], {});
    } else {
      builder.loop(body, trips, {});
    }
  }

  /// Returns the slots that the ops which it emits would have in a loop around them, if it skews.
  std::vector<Slot> emitMicroBatches(Builder& builder, std::int64_t trips) const {
    const std::vector<Role> plain = rolesOf(program_[parts_.microBatch], schedule_);
    if (trips == 1 || std::ranges::all_of(plain, [](const Role& role) { return role.offset == 0; })) {
      emitPlainLoop(builder, parts_.microBatch, trips, "micro-batches");
      return {};
    }
    const Graph& body = program_[outlineStages(program_, parts_.microBatch, schedule_)];
    const std::vector<Role> roles = rolesOf(body, schedule_);
    builder.context = loopContext("micro-batches");
    return slotsAcrossBatches(emitSkewedLoop(builder, body, trips, slotsOf(roles)), roles, trips);
  }

  Program& program_;
  const RunParts& parts_;
  const LoopSchedule& schedule_;
};

}  // namespace

void addMainLoops(Program& program, const std::string& name, const RunParts& parts, const LoopSchedule& schedule) {
  const GraphId entry = program.addGraph(name);
  Builder builder(program, entry);
  inlineGraph(builder, program[parts.prologue], {});
  LoopNest(program, parts, schedule).emit(builder);
  inlineGraph(builder, program[parts.epilogue], {});
  program.entries[name] = entry;
}

}  // namespace tilestep::passes
