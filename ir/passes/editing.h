#pragma once

// What the passes share to look at a graph and to rebuild it.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Who makes and who uses each value. Valid while the graph's ops stay as they are.
class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);

  /// Null for a parameter.
  const Op* producerOf(ValueId value) const { return producers_.at(value.index); }
  /// In order, once per use.
  const std::vector<const Op*>& consumersOf(ValueId value) const { return consumers_.at(value.index); }
  bool isMadeBy(ValueId value, OpKind kind) const;

 private:
  std::vector<const Op*> producers_;
  std::vector<std::vector<const Op*>> consumers_;
};

/// Maps the values of one graph to those that stand for them in another.
class ValueMap {
 public:
  explicit ValueMap(const Graph& source) : values_(source.values.size()) {}

  Value& operator[](ValueId id) { return values_.at(id.index); }
  /// An omitted operand stays omitted.
  Values of(const std::vector<ValueId>& ids) const;
  void bind(const std::vector<ValueId>& ids, const Values& values);

 private:
  Values values_;
};

/// Empties a graph, so that a pass can emit it again from `old`.
struct Rebuild {
  Rebuild(Program& program, GraphId graph);

  /// Repeats an op of `old`, on the values that stand for its operands or on others.
  void keep(const Op& op) { keep(op, values.of(op.inputs)); }
  void keep(const Op& op, const Values& inputs) { values.bind(op.outputs, builder.clone(old, op, inputs)); }

  const Graph old;
  const Dataflow flow;
  ValueMap values;
  Builder builder;
};

/// Adds ops to a graph, each at a chosen place among those that it had.
class Insertion {
 public:
  Insertion(Program& program, GraphId graph);

  const Graph old;
  const Dataflow flow;
  Builder builder;

  /// These say where the ops that the builder emits from now on will stand. `op` is one of `old`.
  Builder& after(const Op& op) { return at(&op - old.ops.data()); }
  Builder& atStart() { return at(-1); }
  Builder& atEnd() { return at(std::ssize(old.ops)); }
  /// Moves them there.
  void finish();

 private:
  Builder& at(std::int64_t position);

  Ints positions_;  ///< By op.
  std::int64_t position_;
};

/// Repeats an op of `source` in the builder's context. Its results have no names, so those stay unique.
Values repeatHere(Builder& builder, const Graph& source, Op op, const Values& inputs);

/// The operands that are not omitted.
std::vector<ValueId> operandsOf(const Op& op);

/// Unset if there is none.
ValueId findValue(const Graph& graph, std::string_view name);

/// For finding many: what findValue would give for each name, as the graph is now.
class NamedValues {
 public:
  explicit NamedValues(const Graph& graph);

  ValueId find(const std::string& name) const;

 private:
  std::map<std::string, ValueId> values_;
};

/// The same content as another value, which can have a name of its own. It costs nothing.
Value alias(Value x);

/// Has the elementwise op that has just made `x` run where it stands. See `storedFlag`.
Value stored(Value x);

/// Emits what a composite stands for. No result is one of the operands, so each can take a name.
Values expandAsNew(Builder& builder, const Op& op, const Values& inputs);

/// The axis of the result of a Reshape or Transpose whose equal parts are those of `axis` of its operand, if any is.
std::optional<std::int64_t> axisAfterView(const Graph& graph, const Op& view, std::int64_t axis);

/// Lets `x` be anchored under `name`, whatever it is called already.
inline void expose(Value x, std::string name) { alias(x).named(std::move(name)); }

/// A variable that starts as zeros.
VariableId addZeroedVariable(Program& program, std::string name, const TensorType& type);

/// Emits a step of a counter that runs from 0 to `period` - 1 and round again, and returns its value before the step.
Value nextCount(Builder& builder, std::string name, std::int64_t period);

/// Constants and variable reads: they have no operands and do no work, so they follow their consumers.
inline bool isSource(const Op& op) { return op.kind == OpKind::Constant || op.kind == OpKind::VariableRead; }
inline bool isRemote(const Op& op) { return op.kind == OpKind::RemoteLoad || op.kind == OpKind::RemoteStore; }
inline std::int64_t stageOf(const Op& op) { return op.context.stage.value_or(0); }

/// For an op that the user did not write, on the compute tiles of the IPU and in the stage and phases of `beside`.
OpContext contextBeside(const OpContext& beside, std::string type, std::string name = {});

/// Orders the ops by their `keys`. Those with equal keys keep their order.
template <class Key>
void sortOps(Graph& graph, const std::vector<Key>& keys) {
  Ints order = range(std::ssize(keys));
  std::ranges::stable_sort(order, {}, [&](std::int64_t op) { return keys[op]; });
  std::vector<Op> sorted;
  for (const std::int64_t op : order) sorted.push_back(std::move(graph.ops.at(op)));
  graph.ops = std::move(sorted);
}

GraphId addCopyOf(Program& program, GraphId graph);

/// Drops the graphs that no entry point reaches, which changes the ids of the others.
void removeUnusedGraphs(Program& program);

}  // namespace tilestep::passes
