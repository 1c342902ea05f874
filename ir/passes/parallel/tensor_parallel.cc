// Splits spread forwards from the ops where regions open. An op that has a split operand asks for the matching parts
// of its others: those are made from parts of weights where they can be, and otherwise cut from the whole. A variable
// or a stream has one split for all its uses, so the graphs are emitted again until no more of those are asked for.

#include "ir/passes/parallel/tensor_parallel.h"

#include "ir/base/error.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/parallel/regions.h"

namespace tilestep::passes {
namespace {

using enum OpKind;

/// The splits of what outlasts an op.
struct Decisions {
  std::map<VariableId, Split> variables;
  std::map<StreamId, Split> streams;

  bool operator==(const Decisions&) const = default;
};

/// One emission of all the graphs.
struct Attempt {
  Program program;
  Teams teams;
  Partials partials;
  const std::set<VariableId>& inputs;
  const std::set<VariableId>& nested;
  const Decisions decided;
  Decisions wanted = decided;
  std::map<std::tuple<const void*, Shape, Split, std::int64_t>, VariableId> weights;  ///< The last key is the IPU.
  bool hasSplit = false;

  TensorType partOf(TensorType type, Split split) const {
    type.shape[split.axis] /= teams.size;
    return type;
  }

  void splitVariable(VariableId id, Split split) {
    Variable& variable = program.variables[id.index];
    Shards shards{variable.type.shape, std::vector<Ints>(program.replicas / teams.size),
                  split.rowsOf(variable.type.shape)};
    for (const std::int64_t replica : range(program.replicas)) shards.groups[replica / teams.size].push_back(replica);
    variable.type = partOf(variable.type, split);
    variable.location.shards = std::move(shards);
  }

  void splitStream(StreamId id, Split split) {
    TensorType& type = program.streams[id.index].type;
    teams.streams[id] = {type, split.rowsOf(type.shape)};
    type = partOf(type, split);
  }
};

template <class Key>
std::optional<Split> splitIn(const std::map<Key, Split>& splits, Key key) {
  const auto found = splits.find(key);
  return found == splits.end() ? std::nullopt : std::optional(found->second);
}

class GraphSplitter {
 public:
  GraphSplitter(Attempt& attempt, GraphId graph)
      : attempt_(attempt),
        team_{attempt.teams.size, 1},
        rebuild_(attempt.program, graph),
        divider_(old_, team_.size),
        regions_(old_, rebuild_.flow, divider_, attempt.inputs, attempt.nested) {}

  void emit() {
    for (const Op& op : old_.ops) {
      builder_.context = op.context;
      const bool isAccess = op.kind >= VariableRead && op.kind <= HostStore;
      isAccess ? emitAccess(op) : emitWork(op);
    }
  }

 private:
  void emitAccess(const Op& op) {
    const bool isOfStream = op.kind == HostLoad || op.kind == HostStore;
    const std::optional<Split> split = isOfStream ? splitIn(attempt_.decided.streams, op.stream())
                                                  : splitIn(attempt_.decided.variables, op.variable());
    if (op.inputs.empty()) return bind(op, builder_.primitive(op.kind, {}, op.attributes), split);
    if (const std::optional<Split> own = splitIn(splits_, op.inputs[0])) ask(op, *own);
    builder_.primitive(op.kind, {formOf(op.inputs[0], split)}, op.attributes);
  }

  void ask(const Op& access, Split split) {
    if (access.kind == HostLoad || access.kind == HostStore) {
      attempt_.wanted.streams.try_emplace(access.stream(), split);
    } else if (!attempt_.nested.contains(access.variable())) {
      attempt_.wanted.variables.try_emplace(access.variable(), split);
    }
  }

  void emitWork(const Op& op) {
    const std::optional<Regions::Opening> way = wayToDivide(op);
    Values inputs;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      inputs.push_back(formOf(op.inputs[i], way ? way->division.operands[i] : std::nullopt));
    }
    if (!way) return rebuild_.keep(op, inputs);
    attempt_.hasSplit = true;
    Op placed = op;
    placed.context.annotations.partials = op.context.annotations.partials.value_or(attempt_.partials);
    const Values results = divider_.emit(builder_, placed, way->division, inputs);
    const std::optional<Split> split = way->division.results;
    if (way->spreads || !split) return bind(op, results, split);
    bind(op, {gathered(results[0], op.outputs[0], *split)}, std::nullopt);
  }

  /// It follows the largest operand that is split, so that the fewest bytes have to move.
  std::optional<Regions::Opening> wayToDivide(const Op& op) {
    std::optional<Division> division;
    std::int64_t largest = 0;
    bool hasOnlyWeightsSplit = true;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const std::optional<Split> split = splitIn(splits_, op.inputs[i]);
      if (!split) continue;
      hasOnlyWeightsSplit = hasOnlyWeightsSplit && regions_.weightBehind(op.inputs[i], *split);
      const std::int64_t elements = old_[op.inputs[i]].type.elements();
      if (const auto own = elements > largest ? divider_.fromOperand(op, i, *split) : std::nullopt) {
        division = own;
        largest = elements;
      }
    }
    const bool isForward = op.context.phase == Phase::Forward || op.context.phase == Phase::Recompute;
    if (!division) return isForward ? regions_.openingAt(op) : std::nullopt;
    const bool opens = isForward && hasOnlyWeightsSplit && (op.kind == Dot || op.kind == Conv || op.kind == Gather);
    return Regions::Opening{*division, !opens || !division->results || regions_.closes(op, *division->results)};
  }

  void bind(const Op& op, const Values& results, std::optional<Split> split) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId id = op.outputs[i];
      const auto& [type, name, probe] = old_[id];
      builder_.graph()[results[i].id()] = {results[i].type(), name, probe};
      (split ? parts_[{id, *split, anyIpu}] : rebuild_.values[id]) = results[i];
      if (split) splits_[id] = *split;
      if (split && probe) attempt_.teams.probes[probe] = {type, split->rowsOf(type.shape)};
    }
  }

  /// A value whole, or this member's part of it.
  Value formOf(ValueId id, std::optional<Split> split) {
    const std::optional<Split> own = splitIn(splits_, id);
    if (split && split == own) return parts_.at({id, *split, anyIpu});
    if (split) {
      Value& part = parts_[{id, *split, builder_.context.place().ipu}];
      if (!part) part = own || !regions_.weightBehind(id, *split) ? cut(id, *split) : madeInParts(id, *split);
      return part;
    }
    Value& whole = rebuild_.values[id];
    if (!whole) whole = gathered(parts_.at({id, own.value(), anyIpu}), id, *own);
    return whole;
  }

  Value madeInParts(ValueId id, Split split) {
    const Op& op = *rebuild_.flow.producerOf(id);
    if (op.kind == Constant) return partOfConstant(op, split);
    if (op.inputs.empty()) {
      ask(op, split);
      return cut(id, split);
    }
    const Division division = divider_.fromResults(op, split).value();
    Values inputs;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) inputs.push_back(formOf(op.inputs[i], division.operands[i]));
    return divider_.emit(builder_, op, division, inputs).front();
  }

  Value partOfConstant(const Op& constant, Split split) {
    const auto& [type, name, probe] = old_[constant.outputs[0]];
    const Tensor& value = constant.attributes.tensor("value");
    if (value.rank() == 0) {
      return builder_.primitive(Constant, {}, {{"value", value}, {"shape", attempt_.partOf(type, split).shape}})
          .front();
    }
    VariableId& weight = attempt_.weights[{value.identity(), type.shape, split, builder_.context.place().ipu}];
    if (!weight) {
      weight = attempt_.program.add(Variable{name.empty() ? "constant" : name, type, value});
      attempt_.splitVariable(weight, split);
    }
    return builder_.read(weight);
  }

  Value cut(ValueId id, Split split) {
    const TensorType& type = old_[id].type;
    const Value parts = reshape(formOf(id, std::nullopt), {split.rowsOf(type.shape), team_.size, -1});
    const Value member = builder_.primitive(ReplicaIndex, {}).front() % static_cast<double>(team_.size);
    return reshape(take(parts, member, 1), attempt_.partOf(type, split).shape);
  }

  Value gathered(Value part, ValueId id, Split split) {
    const Shape& shape = old_[id].type.shape;
    const Value all = reshape(allGather(reshape(part, {-1}), team_), {team_.size, split.rowsOf(shape), -1});
    return alias(reshape(moveAxis(all, 0, 1), shape));
  }

  /// For the part that an op made. Others are made on each IPU that asks for them.
  static constexpr std::int64_t anyIpu = -1;

  Attempt& attempt_;
  ReplicaGroups team_;
  Rebuild rebuild_;
  const Graph& old_ = rebuild_.old;
  Builder& builder_ = rebuild_.builder;
  Divider divider_;
  Regions regions_;
  std::map<ValueId, Split> splits_;  ///< Of the values that were made in parts.
  std::map<std::tuple<ValueId, Split, std::int64_t>, Value> parts_;
};

/// Each replica becomes `members` that do the same.
void multiplyReplicas(Program& program, const std::vector<GraphId>& graphs, std::int64_t members) {
  program.replicas *= members;
  const auto rewrite = [&](Builder& builder, const Graph& /*old*/, const Op& op, const Values& inputs) {
    std::optional<Values> results;
    if (op.kind == ReplicaIndex) results = {builder.primitive(ReplicaIndex, {}).front() / static_cast<double>(members)};
    if (!isCollective(op.kind)) return results;
    Attributes attributes = op.attributes;
    attributes.set("group_stride", ReplicaGroups::of(op).stride * members);
    results = builder.primitive(op.kind, inputs, attributes);
    return results;
  };
  for (const GraphId graph : calleesFirst(program, graphs)) rewriteGraph(program, graph, rewrite);
}

}  // namespace

std::set<VariableId> splitOverTeams(Step& step, const std::vector<GraphId>& graphs, std::int64_t members,
                                    Partials partials) {
  multiplyReplicas(step.program, graphs, members);
  std::set<VariableId> inputs, nested;
  for (const auto& [name, port] : step.inputs) {
    if (!port.isCarried) inputs.insert(port.variable);
  }
  for (const GraphId graph : calleesFirst(step.program, graphs)) {
    for (const Op& op : step.program[graph].ops) {
      const bool isAccess = op.kind == VariableRead || op.kind == VariableWrite;
      if (isAccess && std::ranges::count(graphs, graph) == 0) nested.insert(op.variable());
    }
  }

  for (Decisions decided;;) {
    Attempt attempt{step.program, {members}, partials, inputs, nested, decided};
    for (const auto& [id, split] : decided.variables) attempt.splitVariable(id, split);
    for (const auto& [id, split] : decided.streams) attempt.splitStream(id, split);
    for (const GraphId graph : graphs) GraphSplitter(attempt, graph).emit();
    if (!attempt.hasSplit) {
      throw Error(
          "--tensor-parallel {} would split nothing: outside loops and branches, the model has no product with "
          "a large weight whose sizes {} divides",
          members, members);
    }
    if (std::exchange(decided, attempt.wanted) != attempt.wanted) continue;

    step.program = std::move(attempt.program);
    step.teams = std::move(attempt.teams);
    for (const GraphId graph : graphs) removeDeadOps(step.program, graph);
    std::set<VariableId> weights;
    for (const auto& [key, id] : attempt.weights) weights.insert(id);
    return weights;
  }
}

}  // namespace tilestep::passes
