#include "ir/passes/training/recompute.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ir/core/composite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

/// Cuts n ops into about sqrt(n) segments that make equal bytes (Chen et al. 2016), and numbers them.
std::map<const Op*, std::int64_t> segmentsOf(const Graph& graph, const std::vector<const Op*>& ops) {
  const auto bytesMadeBy = [&](const Op* op) {
    double bytes = 0;
    for (const ValueId output : op->outputs) bytes += static_cast<double>(graph[output].type.bytes());
    return bytes;
  };
  double total = 1;
  for (const Op* op : ops) total += bytesMadeBy(op);
  const double segmentBytes = total / std::ceil(std::sqrt(static_cast<double>(ops.size())));
  std::map<const Op*, std::int64_t> segments;
  double before = 0;
  for (const Op* op : ops) {
    segments[op] = static_cast<std::int64_t>(before / segmentBytes);
    before += bytesMadeBy(op);
  }
  return segments;
}

std::set<const Op*> chooseOps(const Rebuild& rebuild, Recomputation mode, bool pipelined) {
  std::vector<const Op*> candidates;
  for (const Op& op : rebuild.old.ops) {
    const bool isRepeatable = !isSource(op) && !hasSideEffects(rebuild.builder.program(), op);
    if (op.context.phase == Phase::Forward && isRepeatable) candidates.push_back(&op);
  }
  const std::map<const Op*, std::int64_t> segments = segmentsOf(rebuild.old, candidates);
  const auto allConsumers = [&](const Op* op, auto holds) {
    return std::ranges::all_of(op->outputs, [&](ValueId output) {
      return std::ranges::all_of(rebuild.flow.consumersOf(output),
                                 [&](const Op* consumer) { return !segments.contains(consumer) || holds(consumer); });
    });
  };
  const auto isChosen = [&](const Op* op) {
    if (op->context.annotations.retention) return isTaggedForRecomputation(*op);
    if (mode == Recomputation::Off) return false;
    if (mode == Recomputation::Pipeline) return true;
    if (pipelined) return allConsumers(op, [&](const Op* next) { return next->context.ipu == op->context.ipu; });
    if (mode == Recomputation::NormOnly) {
      return op->kind == OpKind::Composite && rebuild.builder.program().definitionOf(*op).normalizes;
    }
    if (mode == Recomputation::All) return true;
    // The last segment would be recomputed at once.
    return segments.at(op) != segments.at(candidates.back()) &&
           allConsumers(op, [&](const Op* next) { return segments.at(next) == segments.at(op); });
  };
  std::set<const Op*> chosen;
  for (const Op* op : candidates) {
    if (isChosen(op)) chosen.insert(op);
  }
  return chosen;
}

class Recomputer {
 public:
  Recomputer(Program& program, GraphId graph, Recomputation mode, std::optional<std::int64_t> lossStage,
             std::optional<std::int64_t> lastPhase)
      : rebuild_(program, graph),
        lossStage_(lossStage),
        lastPhase_(lastPhase),
        chosen_(chooseOps(rebuild_, mode, lossStage.has_value())),
        repeats_(rebuild_.old) {}

  void emit() {
    const Graph& old = rebuild_.old;
    for (const ValueId id : old.parameters) {
      rebuild_.values[id] = rebuild_.builder.parameter(old[id].type, old[id].name);
    }
    for (const Op& op : old.ops) {
      if (op.context.phase == Phase::Backward) {
        repeatOperandsOf(op);
        rebuild_.keep(op, inputsOf(op, op.context));
      } else {
        rebuild_.keep(op);
      }
    }
    rebuild_.builder.setResults(rebuild_.values.of(old.results));
  }

 private:
  /// An op is repeated only where its own gradient runs: on its IPU, and in a later stage or execution phase that
  /// mirrors its own.
  bool isRepeatedFor(ValueId value, const OpContext& user) const {
    const Op* producer = value ? rebuild_.flow.producerOf(value) : nullptr;
    if (!chosen_.contains(producer) || producer->context.ipu != user.ipu) return false;
    if (lastPhase_) {
      const std::int64_t own = producer->context.annotations.executionPhase.value_or(0);
      return own != lastPhase_ && user.annotations.executionPhase == 2 * *lastPhase_ - own;
    }
    return !lossStage_ || (user.stage != lossStage_ && user.stage == 2 * *lossStage_ - stageOf(*producer));
  }

  Values inputsOf(const Op& op, const OpContext& user) {
    Values inputs = rebuild_.values.of(op.inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (isRepeatedFor(op.inputs[i], user)) inputs[i] = repeats_[op.inputs[i]];
    }
    return inputs;
  }

  void repeatOperandsOf(const Op& user) {
    std::set<const Op*> missing;  // Ops lie in one array, so this is in the order of the graph.
    for (std::vector<const Op*> pending{&user}; !pending.empty();) {
      const Op* op = pending.back();
      pending.pop_back();
      for (const ValueId input : op->inputs) {
        if (!isRepeatedFor(input, user.context) || repeats_[input]) continue;
        const Op* producer = rebuild_.flow.producerOf(input);
        if (missing.insert(producer).second) pending.push_back(producer);
      }
    }
    Builder& builder = rebuild_.builder;
    for (const Op* op : missing) {
      builder.context = op->context;
      builder.context.stage = user.context.stage;
      builder.context.annotations.executionPhase = user.context.annotations.executionPhase;
      builder.context.phase = Phase::Recompute;
      repeats_.bind(op->outputs, repeatHere(builder, rebuild_.old, *op, inputsOf(*op, user.context)));
    }
  }

  Rebuild rebuild_;
  std::optional<std::int64_t> lossStage_;
  std::optional<std::int64_t> lastPhase_;
  std::set<const Op*> chosen_;
  ValueMap repeats_;
};

}  // namespace

bool isTaggedForRecomputation(const Op& op) { return op.context.annotations.retention == Retention::Recompute; }

void recompute(Program& program, GraphId graph, const StepOptions& options, std::optional<std::int64_t> lossStage) {
  Recomputation mode = options.training.value().recomputation;
  if (mode == Recomputation::Off && std::ranges::none_of(program[graph].ops, isTaggedForRecomputation)) return;
  if (options.hasPhases() && mode != Recomputation::Off) mode = Recomputation::All;
  const auto lastPhase = options.hasPhases() ? std::optional(options.phases.count - 1) : std::nullopt;
  Recomputer(program, graph, mode, lossStage, lastPhase).emit();
}

}  // namespace tilestep::passes
