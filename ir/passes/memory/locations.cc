#include "ir/passes/memory/locations.h"

#include <algorithm>
#include <optional>

#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"

namespace tilestep::passes {
namespace {

bool isAccess(const Op& op) { return op.kind == OpKind::VariableRead || op.kind == OpKind::VariableWrite; }

class AccessPlacer {
 public:
  AccessPlacer(Program& program, GraphId graph, const LocatedVariables& located, std::int64_t residence)
      : rebuild_(program, graph), located_(located), residence_(residence) {}

  void emit() {
    for (const Op& op : rebuild_.old.ops) {
      const bool isLocated = isAccess(op) && located_.contains(op.variable());
      if (isLocated && op.kind == OpKind::VariableRead) {
        states_[op.variable()].reads.push_back(&op);
        continue;
      }
      Values inputs = rebuild_.values.of(op.inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (op.inputs[i] && !inputs[i]) inputs[i] = contentFor(*rebuild_.flow.producerOf(op.inputs[i]), op);
      }
      isLocated ? write(op, inputs[0]) : rebuild_.keep(op, inputs);
    }
    std::vector<Op>& ops = rebuild_.builder.graph().ops;
    std::erase_if(ops, [&](const Op& op) { return overwritten_.contains(&op - ops.data()); });
  }

 private:
  struct State {
    std::vector<const Op*> reads;       ///< Of the old graph, since the last write.
    Value content;                      ///< On the chip...
    std::int64_t lastUse = 0;           ///< ...since this period.
    std::optional<std::int64_t> write;  ///< The position of the op that wrote `content`.
  };

  bool isResident(const State& state, const Op& user) const {
    return state.content && periodOf(user) - state.lastUse <= residence_;
  }

  /// Where the variable is, and when `user` runs.
  void enter(const Op& access, const Op& user) {
    const Whereabouts& where = located_.at(access.variable());
    OpContext& context = rebuild_.builder.context;
    context = contextBeside(user.context, "Variable", rebuild_.builder.program()[access.variable()].name);
    context.ipu = access.context.ipu;
    context.tileSet = where.isOffChip ? where.loadTileSet : where.storageTileSet;
  }

  Value contentFor(const Op& read, const Op& user) {
    State& state = states_.at(read.variable());
    if (!isResident(state, user)) {
      enter(read, user);
      state.content = rebuild_.builder.read(read.variable());
      state.write.reset();
    }
    state.lastUse = periodOf(user);
    return state.content;
  }

  void write(const Op& op, Value content) {
    State& state = states_[op.variable()];
    for (const Op* read : state.reads) {
      const std::vector<const Op*>& users = rebuild_.flow.consumersOf(read->outputs[0]);
      if (!users.empty() && users.back() > &op) rebuild_.values[read->outputs[0]] = contentFor(*read, op);
    }
    if (state.write && isResident(state, op)) overwritten_.insert(*state.write);
    enter(op, op);
    state = {{}, content, periodOf(op), std::ssize(rebuild_.builder.graph().ops)};
    rebuild_.builder.write(op.variable(), content);
  }

  Rebuild rebuild_;
  const LocatedVariables& located_;
  std::int64_t residence_;
  std::map<VariableId, State> states_;
  std::set<std::int64_t> overwritten_;
};

std::optional<Values> transferInstead(Builder& builder, const Graph& /*old*/, const Op& op, const Values& inputs) {
  if (!isAccess(op)) return std::nullopt;
  const Variable& variable = builder.program()[op.variable()];
  const Location& location = variable.location;
  if (!location.buffer) return std::nullopt;
  builder.context.origin.type = inputs.empty() ? "RemoteLoad" : "RemoteStore";
  const Value entry = builder.scalar(DType::Int32, static_cast<double>(location.entry));
  if (inputs.empty()) return Values{builder.load(location.buffer, entry)};
  builder.store(location.buffer, entry, inputs[0]);
  return Values{};
}

}  // namespace

LocatedVariables locateVariables(const Program& program, const std::vector<GraphId>& graphs,
                                 const std::set<VariableId>& candidates, const std::set<VariableId>& diverging,
                                 const Locator& locator) {
  std::set<VariableId> used, nested;
  for (const GraphId graph : calleesFirst(program, graphs)) {
    for (const Op& op : program[graph].ops) {
      if (isAccess(op)) (std::ranges::count(graphs, graph) > 0 ? used : nested).insert(op.variable());
    }
  }
  LocatedVariables located;
  for (const VariableId id : candidates) {
    if (!used.contains(id) || nested.contains(id) || program[id].type.elements() == 0) continue;
    Whereabouts where = locator.ofVariable(program[id].name, program[id].type.elements());
    if (diverging.contains(id)) where.shards = {};
    if (!where.isDefault()) located[id] = where;
  }
  return located;
}

void accessOncePerPeriod(Program& program, GraphId graph, const LocatedVariables& located, std::int64_t residence) {
  AccessPlacer(program, graph, located, residence).emit();
}

void moveVariablesOffChip(Program& program, const std::vector<GraphId>& graphs, const LocatedVariables& located) {
  for (const auto& [id, where] : located) {
    Variable& variable = program.variables[id.index];
    if (where.isOffChip) variable.location.buffer = program.add(RemoteBuffer{variable.name, variable.type});
  }
  for (const GraphId graph : graphs) rewriteGraph(program, graph, transferInstead);
}

void insertHandOvers(Program& program, GraphId graph) {
  Rebuild rebuild(program, graph);
  std::map<std::pair<ValueId, std::int64_t>, Value> copies;
  for (const Op& op : rebuild.old.ops) {
    Values inputs = rebuild.values.of(op.inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i] || op.kind == OpKind::Copy) continue;
      const Op& producer = *rebuild.flow.producerOf(op.inputs[i]);
      if (producer.kind == OpKind::Constant || producer.context.tileSet == op.context.tileSet) continue;
      // What goes to another IPU goes from compute tiles to compute tiles.
      const OpContext& onIoTiles = producer.context.tileSet == TileSet::Io ? producer.context : op.context;
      Value& copy = copies[{op.inputs[i], onIoTiles.place().ipu}];
      if (!copy) {
        OpContext& context = rebuild.builder.context;
        context = contextBeside(op.context, "IoTileCopy", onIoTiles.origin.name);
        context.ipu = onIoTiles.ipu;
        context.tileSet = op.context.tileSet;
        copy = rebuild.builder.primitive(OpKind::Copy, {inputs[i]}).front();
      }
      inputs[i] = copy;
    }
    rebuild.keep(op, inputs);
  }
}

}  // namespace tilestep::passes
