#include "ir/passes/copies.h"

#include <map>

#include "ir/base/error.h"
#include "ir/core/emit.h"
#include "ir/passes/editing.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

Value copyFor(Builder& builder, const OpContext& consumer, Value value, const std::string& name) {
  builder.context = contextBeside(consumer, "IpuCopy", name);
  return builder.primitive(OpKind::Copy, {value}).front();
}

/// Brings the values of a pipeline to the stages that use them.
class Router {
 public:
  Router(Program& program, GraphId graph, const Ints& ipuOfStage, bool nameRestored)
      : rebuild_(program, graph), ipuOfStage_(ipuOfStage), nameRestored_(nameRestored), stages_(ipuOfStage.size()) {
    for (const Op& op : rebuild_.old.ops) stages_.at(stageOf(op)).ops.push_back(&op);
    for (const Stage& stage : stages_) {
      for (const Op* op : stage.ops) {
        for (const ValueId input : operandsOf(*op)) plan(input, stageOf(*op), op->context.phase);
      }
    }
  }

  void emit() {
    for (std::int64_t index = 0; index < std::ssize(stages_); ++index) {
      receive(index);
      Stage& stage = stages_[index];
      for (const Op* op : stage.ops) {
        Values inputs;
        for (const ValueId input : op->inputs) inputs.push_back(input ? stage.values.at(input) : Value{});
        const Values outputs = rebuild_.builder.clone(rebuild_.old, *op, inputs);
        for (std::size_t i = 0; i < outputs.size(); ++i) stage.values[op->outputs[i]] = outputs[i];
      }
      for (auto& [value, stash] : stage.stashes) save(index, value, stash);
    }
  }

 private:
  enum class Way : std::uint8_t { Copy, Reread, Restore };

  struct Arrival {
    Way way = Way::Copy;
    Phase phase = Phase::Forward;
    std::int64_t from = 0;  ///< The stage that stashed it.
  };

  struct Stash {
    std::int64_t entries = 0;
    VariableId ring;
  };

  struct Stage {
    std::vector<const Op*> ops;
    std::map<ValueId, Arrival> arrivals;
    std::map<ValueId, Stash> stashes;
    std::map<ValueId, Value> values;
    std::map<std::int64_t, Value> cursors;  ///< By the size of the rings that they serve.
  };

  /// Must be called in the order of stages.
  void plan(ValueId value, std::int64_t stage, Phase phase) {
    const Op& producer = *rebuild_.flow.producerOf(value);
    std::map<ValueId, Arrival>& arrivals = stages_[stage].arrivals;
    if (stage == stageOf(producer) || arrivals.contains(value)) return;
    if (producer.kind == OpKind::Constant || (isSource(producer) && producer.context.ipu == ipuOfStage_[stage])) {
      arrivals[value] = {Way::Reread, phase};
      return;
    }
    ensure(stage > stageOf(producer), "a value is used no earlier than it is made");
    for (std::int64_t from = stageOf(producer); from < stage; ++from) {
      const bool wasThere = from == stageOf(producer) || stages_[from].arrivals.contains(value);
      if (!wasThere || ipuOfStage_[from] != ipuOfStage_[stage]) continue;
      std::int64_t& entries = stages_[from].stashes[value].entries;
      entries = std::max(entries, stage - from + 1);
      arrivals[value] = {Way::Restore, phase, from};
      return;
    }
    plan(value, stage - 1, phase);
    arrivals[value] = {Way::Copy, phase};
  }

  /// Emits the arrivals of a stage, the copies first so that they share an exchange.
  void receive(std::int64_t index) {
    Builder& builder = rebuild_.builder;
    Stage& stage = stages_[index];
    for (const Way way : {Way::Copy, Way::Reread, Way::Restore}) {
      for (const auto& [value, arrival] : stage.arrivals) {
        if (arrival.way != way) continue;
        const OpContext here{.ipu = ipuOfStage_[index], .stage = index, .phase = arrival.phase};
        if (way == Way::Copy) {
          stage.values[value] = copyFor(builder, here, stages_[index - 1].values.at(value), nameOf(value));
        } else if (way == Way::Reread) {
          builder.context = here;
          stage.values[value] = repeatHere(builder, rebuild_.old, *rebuild_.flow.producerOf(value), {}).front();
        } else {
          builder.context = contextBeside(here, "Restore", nameOf(value));
          stage.values[value] = restore(index, value, stages_[arrival.from].stashes.at(value));
        }
      }
    }
  }

  /// The entry of a ring that belongs to the stage's micro-batch. Every stage sees every micro-batch, so the counters
  /// of the stage that saves and the one that restores agree.
  Value cursor(std::int64_t stage, std::int64_t entries) {
    Value& cursor = stages_[stage].cursors[entries];
    if (!cursor) {
      cursor =
          reshape(nextCount(rebuild_.builder, fmt::format("stashCursor___{}_{}", stage, entries), entries), {1, 1});
    }
    return cursor;
  }

  void save(std::int64_t stage, ValueId id, Stash& stash) {
    Builder& builder = rebuild_.builder;
    const Value value = stages_[stage].values.at(id);
    const Phase phase = rebuild_.flow.producerOf(id)->context.phase;
    builder.context = contextBeside({.ipu = ipuOfStage_[stage], .stage = stage, .phase = phase}, "Stash", nameOf(id));
    stash.ring = addZeroedVariable(builder.program(), unusedName(prefix::stashed + labelOf(id)),
                                   {value.dtype(), {1, stash.entries, value.elements()}});
    const Value entry = cursor(stage, stash.entries);
    builder.write(stash.ring, scatter(builder.read(stash.ring), entry, reshape(value, {1, 1, value.elements()})));
  }

  Value restore(std::int64_t stage, ValueId id, const Stash& stash) {
    const Value entry = cursor(stage, stash.entries);
    const Value value = reshape(gather(rebuild_.builder.read(stash.ring), entry), rebuild_.old[id].type.shape);
    return nameRestored_ && !nameOf(id).empty() ? value.named(unusedName(prefix::restored + nameOf(id))) : value;
  }

  const std::string& nameOf(ValueId value) const { return rebuild_.old[value].name; }

  /// For memory reports: a value without a name goes by the op that makes it.
  std::string labelOf(ValueId value) const {
    return nameOf(value).empty() ? describe(*rebuild_.flow.producerOf(value)) : nameOf(value);
  }

  std::string unusedName(const std::string& name) {
    const std::int64_t earlier = nameUses_[name]++;
    return earlier == 0 ? name : fmt::format("{}_{}", name, earlier);
  }

  Rebuild rebuild_;
  const Ints& ipuOfStage_;
  bool nameRestored_;
  std::vector<Stage> stages_;
  std::map<std::string, std::int64_t> nameUses_;
};

}  // namespace

void insertCopies(Program& program, GraphId graph) {
  Rebuild rebuild(program, graph);
  std::map<std::pair<ValueId, std::int64_t>, Value> copies;
  for (const Op& op : rebuild.old.ops) {
    Values inputs = rebuild.values.of(op.inputs);
    const std::int64_t ipu = op.context.place().ipu;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i] || op.kind == OpKind::Copy) continue;
      const Op& producer = *rebuild.flow.producerOf(op.inputs[i]);
      if (producer.kind == OpKind::Constant || producer.context.place().ipu == ipu) continue;
      Value& copy = copies[{op.inputs[i], ipu}];
      if (!copy) copy = copyFor(rebuild.builder, op.context, inputs[i], inputs[i].name());
      inputs[i] = copy;
    }
    rebuild.keep(op, inputs);
  }
}

void insertCopiesAndStashes(Program& program, GraphId graph, const Ints& ipuOfStage, bool nameRestored) {
  Router(program, graph, ipuOfStage, nameRestored).emit();
}

}  // namespace tilestep::passes
