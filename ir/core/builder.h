#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/core/program.h"

namespace tilestep {

class Builder;

/// A value of the graph under construction. The functions and operators of ir/core/emit.h make new ones from it.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return static_cast<bool>(id_); }
  ValueId id() const { return id_; }
  Builder& builder() const;

  TensorType type() const;
  DType dtype() const;
  Shape shape() const;
  std::int64_t rank() const;
  std::int64_t elements() const;
  /// A negative axis counts from the end.
  std::int64_t dim(std::int64_t axis) const;

  std::string name() const;
  Value named(std::string name) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_;
};

using Values = std::vector<Value>;

std::vector<ValueId> idsOf(const Values& values);

/// Computes the results of a graph that has no effects. The interpreter provides one; the IR only asks for it.
using Evaluator = std::function<std::vector<Tensor>(const Program&, GraphId, const std::vector<Tensor>& arguments)>;

/// Appends ops to one graph, checking each and inferring its result types.
class Builder {
 public:
  Builder(Program& program, GraphId graph, Evaluator evaluator = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// Given to every op made from now on.
  OpContext context;

  Program& program() const { return program_; }
  GraphId graphId() const { return graphId_; }
  Graph& graph() const { return program_[graphId_]; }
  Value value(ValueId id) { return {*this, id}; }

  Value parameter(TensorType type, std::string name = {});
  void setResults(const Values& results);

  Value constant(Tensor value);
  /// A constant whose elements are all the same. It is stored as one.
  Value fill(TensorType type, double value);
  Value scalar(DType dtype, double value) { return fill({dtype, {}}, value); }
  /// Each element's index along `axis`.
  Value iota(const TensorType& type, std::int64_t axis);

  Values primitive(OpKind kind, const Values& inputs, Attributes attributes = {}, std::vector<GraphId> graphs = {});
  /// One op for an operator of the program's table, as meant in opset `version`. An unset input is an omitted one.
  /// Results that are constants, as Shape's are, are emitted as constants and leave no composite op.
  Values composite(std::string name, std::int64_t version, const Values& inputs, Attributes attributes = {},
                   std::int64_t outputs = 1);
  /// Repeats an op of `source`, with its context and result names, on other operands of the same types.
  Values clone(const Graph& source, const Op& op, const Values& inputs);

  Value read(VariableId variable);
  void write(VariableId variable, Value value);
  Value load(StreamId stream);
  void store(StreamId stream, Value value);
  Value load(RemoteBufferId buffer, Value entry);
  void store(RemoteBufferId buffer, Value entry, Value value);

  /// Builds another graph, in this builder's context. `body` maps its parameters to its results.
  GraphId subgraph(std::string name, const std::vector<TensorType>& parameters,
                   const std::function<Values(Builder&, const Values&)>& body);
  Values call(GraphId callee, const Values& arguments);
  Values loop(GraphId body, std::int64_t trips, const Values& arguments);
  Values branch(Value condition, GraphId ifTrue, GraphId ifFalse, const Values& arguments);

  /// The op that made `value`, or null for a parameter. Valid until the next op is added.
  const Op* producerOf(Value value);

  /// The content of `value`, if it follows from constants alone. Emits nothing.
  std::optional<Tensor> known(Value value);
  /// The same for a value that must be known. It may also depend on what `knownParameter` tells of a parameter, or of
  /// the read of a variable, which specialises the graph to that answer.
  std::optional<Tensor> specialized(Value value);
  std::function<std::optional<Tensor>(ValueId)> knownParameter;

 private:
  using Contents = std::map<ValueId, std::optional<Tensor>>;

  Values append(Op op, const std::vector<TensorType>& resultTypes);
  std::optional<Tensor> resolve(Value value, Contents& contents, bool askParameters);
  bool evaluate(const Op& op, Contents& contents);

  Program& program_;
  GraphId graphId_;
  Evaluator evaluator_;
  std::vector<std::int64_t> producers_;  ///< Op index by value index, for the first `indexedOps_` ops.
  std::size_t indexedOps_ = 0;
  Contents known_;
  Contents specialized_;
};

}  // namespace tilestep
