#include "ir/passes/editing.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep::passes {

Dataflow::Dataflow(const Graph& graph) : producers_(graph.values.size()), consumers_(graph.values.size()) {
  for (const Op& op : graph.ops) {
    for (const ValueId input : operandsOf(op)) consumers_[input.index].push_back(&op);
    for (const ValueId output : op.outputs) producers_[output.index] = &op;
  }
}

bool Dataflow::isMadeBy(ValueId value, OpKind kind) const {
  const Op* producer = value ? producerOf(value) : nullptr;
  return producer != nullptr && producer->kind == kind;
}

Values ValueMap::of(const std::vector<ValueId>& ids) const {
  Values values;
  for (const ValueId id : ids) values.push_back(id ? values_.at(id.index) : Value{});
  return values;
}

void ValueMap::bind(const std::vector<ValueId>& ids, const Values& values) {
  for (std::size_t i = 0; i < ids.size(); ++i) (*this)[ids[i]] = values.at(i);
}

Rebuild::Rebuild(Program& program, GraphId graph)
    : old(std::exchange(program[graph], Graph{.name = program[graph].name})),
      flow(old),
      values(old),
      builder(program, graph) {}

Insertion::Insertion(Program& program, GraphId graph)
    : old(program[graph]),
      flow(old),
      builder(program, graph),
      positions_(range(std::ssize(old.ops))),
      position_(std::ssize(old.ops)) {}

Builder& Insertion::at(std::int64_t position) {
  positions_.resize(builder.graph().ops.size(), std::exchange(position_, position));
  return builder;
}

void Insertion::finish() { sortOps(atEnd().graph(), positions_); }

Values repeatHere(Builder& builder, const Graph& source, Op op, const Values& inputs) {
  op.context = builder.context;
  op.attributes.erase(effectsFlag);  // A repeat is only there for its value.
  Values results = builder.clone(source, op, inputs);
  for (const Value result : results) builder.graph()[result.id()] = {result.type()};
  return results;
}

std::vector<ValueId> operandsOf(const Op& op) {
  std::vector<ValueId> operands;
  std::ranges::copy_if(op.inputs, std::back_inserter(operands), [](ValueId id) { return static_cast<bool>(id); });
  return operands;
}

NamedValues::NamedValues(const Graph& graph) {
  const auto note = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (!graph[id].name.empty()) values_.try_emplace(graph[id].name, id);
    }
  };
  note(graph.parameters);
  for (const Op& op : graph.ops) note(op.outputs);
}

ValueId NamedValues::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? ValueId{} : found->second;
}

ValueId findValue(const Graph& graph, std::string_view name) { return NamedValues(graph).find(std::string(name)); }

Value alias(Value x) { return x.builder().primitive(OpKind::Reshape, {x}, {{"shape", x.shape()}}).front(); }

Value stored(Value x) {
  Op& op = x.builder().graph().ops.back();
  if (isElementwise(op.kind) && op.outputs[0] == x.id()) op.attributes.set(storedFlag, std::int64_t{1});
  return x;
}

Values expandAsNew(Builder& builder, const Op& op, const Values& inputs) {
  const ValueId firstNew{std::ssize(builder.graph().values)};
  Values results = expand(builder, op, inputs);
  for (Value& result : results) result = result && result.id() < firstNew ? alias(result) : result;
  return results;
}

std::optional<std::int64_t> axisAfterView(const Graph& graph, const Op& view, std::int64_t axis) {
  if (view.kind == OpKind::Transpose) {
    const Ints& permutation = view.attributes.ints("permutation");
    return std::ranges::find(permutation, axis) - permutation.begin();
  }
  const Shape &from = graph[view.inputs[0]].type.shape, &to = graph[view.outputs[0]].type.shape;
  const std::int64_t outer = product(Shape(from.begin(), from.begin() + axis));
  for (std::int64_t after = 0, before = 1; after < std::ssize(to); before *= to[after++]) {
    if (before == outer && to[after] > 1) return after;
  }
  return std::nullopt;
}

VariableId addZeroedVariable(Program& program, std::string name, const TensorType& type) {
  return program.add(Variable{std::move(name), type, Tensor::zeros({type.dtype, {}})});
}

Value nextCount(Builder& builder, std::string name, std::int64_t period) {
  const VariableId counter = addZeroedVariable(builder.program(), std::move(name), {DType::Int32, {}});
  const Value count = builder.read(counter);
  builder.write(counter, (count + 1) % static_cast<double>(period));
  return count;
}

OpContext contextBeside(const OpContext& beside, std::string type, std::string name) {
  return {.ipu = beside.ipu,
          .stage = beside.stage,
          .phase = beside.phase,
          .origin = {.type = std::move(type), .name = std::move(name)},
          .annotations = {.executionPhase = beside.annotations.executionPhase}};
}

GraphId addCopyOf(Program& program, GraphId graph) {
  const GraphId copy = program.addGraph({});
  program[copy] = program[graph];
  return copy;
}

void removeUnusedGraphs(Program& program) {
  std::map<GraphId, GraphId> renumbered;
  std::deque<Graph> kept;
  for (const GraphId id : calleesFirst(program)) {
    renumbered[id] = {std::ssize(kept)};
    for (Op& op : kept.emplace_back(std::move(program[id])).ops) {
      for (GraphId& callee : op.graphs) callee = renumbered.at(callee);
    }
  }
  program.graphs = std::move(kept);
  for (auto& [name, entry] : program.entries) entry = renumbered.at(entry);
}

}  // namespace tilestep::passes
