#include "ir/core/builder.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/base/interruption.h"
#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/core/verifier.h"

namespace tilestep {
namespace {

/// Whether the op's results follow from its operands alone.
bool isPure(const Program& program, const Op& op) {
  const auto isOpen = [](const Op& one) {
    return isEffect(one.kind) || one.attributes.flag(effectsFlag) || isCollective(one.kind) ||
           one.kind == OpKind::ReplicaIndex;
  };
  return !isOpen(op) && std::ranges::none_of(calleesFirst(program, op.graphs),
                                             [&](GraphId id) { return std::ranges::any_of(program[id].ops, isOpen); });
}

/// Whether the attribute holds what a trial expansion found out.
bool isBuildersOwn(std::string_view attribute) { return attribute.starts_with("operand.") || attribute == effectsFlag; }

void checkAttributeNames(const Program& program, const Op& op) {
  const std::vector<std::string>& accepted = program.definitionOf(op).attributes;
  for (const auto& [name, value] : op.attributes.entries()) {
    if (std::ranges::find(accepted, name) == accepted.end() && !isBuildersOwn(name)) {
      throw Error("has no attribute '{}' in opset {}{}", name, op.version, didYouMean(name, accepted));
    }
  }
}

}  // namespace

Builder& Value::builder() const {
  ensure(builder_ != nullptr && id_, "an omitted value is not used");
  return *builder_;
}

TensorType Value::type() const { return builder().graph()[id_].type; }
DType Value::dtype() const { return builder().graph()[id_].type.dtype; }
Shape Value::shape() const { return builder().graph()[id_].type.shape; }
std::int64_t Value::rank() const { return builder().graph()[id_].type.rank(); }
std::int64_t Value::elements() const { return builder().graph()[id_].type.elements(); }
std::int64_t Value::dim(std::int64_t axis) const { return shape()[normalizeAxis(axis, rank())]; }
std::string Value::name() const { return builder().graph()[id_].name; }

Value Value::named(std::string name) const {
  builder().graph()[id_].name = std::move(name);
  return *this;
}

std::vector<ValueId> idsOf(const Values& values) {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Value& value : values) ids.push_back(value.id());
  return ids;
}

Builder::Builder(Program& program, GraphId graph, Evaluator evaluator)
    : program_(program), graphId_(graph), evaluator_(std::move(evaluator)) {}

Builder::~Builder() = default;

Value Builder::parameter(TensorType type, std::string name) {
  checkShape(type.shape);
  const ValueId id{std::ssize(graph().values)};
  graph().values.push_back({std::move(type), std::move(name)});
  graph().parameters.push_back(id);
  return value(id);
}

void Builder::setResults(const Values& results) { graph().results = idsOf(results); }

Value Builder::constant(Tensor value) {
  const Shape shape = value.shape();
  return primitive(OpKind::Constant, {}, {{"value", std::move(value)}, {"shape", shape}})[0];
}

Value Builder::fill(TensorType type, double value) {
  return primitive(OpKind::Constant, {},
                   {{"value", Tensor::scalar(type.dtype, value)}, {"shape", std::move(type.shape)}})[0];
}

Value Builder::iota(const TensorType& type, std::int64_t axis) {
  checkShape(type.shape);
  axis = normalizeAxis(axis, type.rank());
  Shape line(type.shape.size(), 1);
  line[axis] = type.shape[axis];
  return broadcastTo(constant(Tensor::fromInts({type.dtype, line}, range(line[axis]))), type.shape);
}

Values Builder::append(Op op, const std::vector<TensorType>& resultTypes) {
  interruptionPoint();
  for (const TensorType& type : resultTypes) checkShape(type.shape);
  Values results;
  for (const TensorType& type : resultTypes) {
    results.push_back(value({std::ssize(graph().values)}));
    graph().values.push_back({.type = type});
  }
  op.outputs = idsOf(results);
  graph().ops.push_back(std::move(op));
  return results;
}

Values Builder::primitive(OpKind kind, const Values& inputs, Attributes attributes, std::vector<GraphId> graphs) {
  for (const Value& input : inputs) ensure(input.builder().graphId_ == graphId_, "an operand is of the same graph");
  Op op{.kind = kind,
        .inputs = idsOf(inputs),
        .attributes = std::move(attributes),
        .graphs = std::move(graphs),
        .context = context};
  const std::vector<TensorType> types = inferResultTypes(program_, op, graph().typesOf(op.inputs));
  return append(std::move(op), types);
}

Values Builder::composite(std::string name, std::int64_t version, const Values& inputs, Attributes attributes,
                          std::int64_t outputs) {
  Op op{.composite = std::move(name),
        .version = version,
        .inputs = idsOf(inputs),
        .outputs = std::vector<ValueId>(outputs),
        .attributes = std::move(attributes),
        .context = context};
  if (op.context.origin.type.empty()) op.context.origin.type = op.composite;
  checkAttributeNames(program_, op);

  // The shape rule is a trial expansion, in a program that is then dropped.
  Program scratch = program_.scratch();
  Builder trial(scratch, scratch.addGraph(op.composite), evaluator_);
  trial.context = context;
  Values parameters;
  for (const Value& input : inputs) parameters.push_back(input ? trial.parameter(input.type()) : Value{});
  std::map<std::int64_t, Tensor> held;
  const Values results = expand(trial, op, parameters, [&](std::int64_t input, bool required) {
    std::optional<Tensor> content = required ? specialized(inputs[input]) : known(inputs[input]);
    if (content && !required && !content->isAvailable()) content.reset();
    if (content) held[input] = *content;
    return content;
  });

  const auto isConstant = [&](Value result) {
    const Op* const producer = trial.producerOf(result);
    return producer != nullptr && producer->kind == OpKind::Constant;
  };
  if (!results.empty() && std::ranges::all_of(results, isConstant) && program_.definitionOf(op).writes.empty()) {
    Values constants;
    for (const Value& result : results) {
      constants.push_back(primitive(OpKind::Constant, {}, trial.producerOf(result)->attributes)[0]);
    }
    return constants;
  }
  const auto isVisible = [&](const Op& inner) { return hasSideEffects(scratch, inner); };
  if (std::ranges::any_of(trial.graph().ops, isVisible)) op.attributes.set(effectsFlag, 1);
  for (auto& [input, content] : held) {
    op.inputs[input] = {};
    op.attributes.set(heldOperandName(input), std::move(content));
  }
  return append(std::move(op), trial.graph().typesOf(idsOf(results)));
}

Values Builder::clone(const Graph& source, const Op& op, const Values& inputs) {
  // `op` may be in this very graph, where appending moves it.
  const std::vector<ValueId> originals = op.outputs;
  Op copy = op;
  copy.inputs = idsOf(inputs);
  Values results = append(std::move(copy), source.typesOf(originals));
  for (std::size_t i = 0; i < results.size(); ++i) graph()[results[i].id()] = source[originals[i]];
  return results;
}

Value Builder::read(VariableId variable) {
  return primitive(OpKind::VariableRead, {}, {{"variable", variable.index}})[0];
}

void Builder::write(VariableId variable, Value value) {
  primitive(OpKind::VariableWrite, {value}, {{"variable", variable.index}});
}

Value Builder::load(StreamId stream) { return primitive(OpKind::HostLoad, {}, {{"stream", stream.index}})[0]; }

void Builder::store(StreamId stream, Value value) { primitive(OpKind::HostStore, {value}, {{"stream", stream.index}}); }

Value Builder::load(RemoteBufferId buffer, Value entry) {
  return primitive(OpKind::RemoteLoad, {entry}, {{"buffer", buffer.index}})[0];
}

void Builder::store(RemoteBufferId buffer, Value entry, Value value) {
  primitive(OpKind::RemoteStore, {entry, value}, {{"buffer", buffer.index}});
}

GraphId Builder::subgraph(std::string name, const std::vector<TensorType>& parameters,
                          const std::function<Values(Builder&, const Values&)>& body) {
  Builder inner(program_, program_.addGraph(std::move(name)), evaluator_);
  inner.context = context;
  Values arguments;
  for (const TensorType& type : parameters) arguments.push_back(inner.parameter(type));
  inner.setResults(body(inner, arguments));
  return inner.graphId();
}

Values Builder::call(GraphId callee, const Values& arguments) {
  return primitive(OpKind::Call, arguments, {}, {callee});
}

Values Builder::loop(GraphId body, std::int64_t trips, const Values& arguments) {
  return primitive(OpKind::Loop, arguments, {{"trips", trips}}, {body});
}

Values Builder::branch(Value condition, GraphId ifTrue, GraphId ifFalse, const Values& arguments) {
  Values inputs{condition};
  inputs.insert(inputs.end(), arguments.begin(), arguments.end());
  return primitive(OpKind::If, inputs, {}, {ifTrue, ifFalse});
}

const Op* Builder::producerOf(Value value) {
  const std::vector<Op>& ops = graph().ops;
  producers_.resize(graph().values.size(), -1);
  for (; indexedOps_ < ops.size(); ++indexedOps_) {
    for (const ValueId output : ops[indexedOps_].outputs) {
      producers_[output.index] = static_cast<std::int64_t>(indexedOps_);
    }
  }
  const std::int64_t index = producers_.at(value.id().index);
  return index < 0 ? nullptr : &ops[index];
}

std::optional<Tensor> Builder::known(Value value) { return resolve(value, known_, false); }

std::optional<Tensor> Builder::specialized(Value value) { return resolve(value, specialized_, true); }

std::optional<Tensor> Builder::resolve(Value value, Contents& contents, bool askParameters) {
  // Depth first, with a stack of its own: a chain of ops can be longer than the call stack allows.
  std::vector<ValueId> pending{value.id()};
  while (!pending.empty()) {
    const ValueId id = pending.back();
    const Op* const op = producerOf(this->value(id));
    if (contents.contains(id)) {
      pending.pop_back();
    } else if (op == nullptr || op->kind == OpKind::VariableRead) {
      contents[id] = askParameters && knownParameter ? knownParameter(id) : std::nullopt;
    } else {
      const auto blocker = std::ranges::find_if(
          op->inputs, [&](ValueId input) { return input && !(contents.contains(input) && contents[input]); });
      if (blocker != op->inputs.end() && !contents.contains(*blocker)) {
        pending.push_back(*blocker);
      } else if (blocker != op->inputs.end() || !evaluate(*op, contents)) {
        contents[id] = std::nullopt;
      }
    }
  }
  return contents[value.id()];
}

bool Builder::evaluate(const Op& op, Contents& contents) {
  if (op.kind == OpKind::Constant) {
    contents[op.outputs[0]] = op.attributes.tensor("value").broadcastTo(op.attributes.ints("shape"));
    return true;
  }
  if (!evaluator_ || !isPure(program_, op)) return false;

  Program scratch = program_.scratch();
  scratch.graphs.resize(op.graphs.empty() ? 0 : program_.graphs.size());
  for (const GraphId id : calleesFirst(program_, op.graphs)) scratch[id] = program_[id];
  Builder single(scratch, scratch.addGraph("folded"));
  Values parameters;
  std::vector<Tensor> arguments;
  for (const ValueId input : op.inputs) {
    parameters.push_back(input ? single.parameter(graph()[input].type) : Value{});
    if (input) arguments.push_back(*contents[input]);
  }
  single.setResults(op.kind == OpKind::Composite ? expand(single, op, parameters)
                                                 : single.clone(graph(), op, parameters));
  if (!std::ranges::all_of(single.graph().ops, [&](const Op& inner) { return isPure(scratch, inner); })) return false;

  if (std::ranges::any_of(arguments, &Tensor::isDeferred)) {
    const auto work = std::bind_front(evaluator_, scratch, single.graphId(), arguments);
    for (std::size_t i = 0; i < op.outputs.size(); ++i) {
      contents[op.outputs[i]] = Tensor::deferred(graph()[op.outputs[i]].type, [work, i] { return work()[i]; });
    }
    return true;
  }
  const std::vector<Tensor> results = evaluator_(scratch, single.graphId(), arguments);
  for (std::size_t i = 0; i < results.size(); ++i) contents[op.outputs[i]] = results[i];
  return true;
}

}  // namespace tilestep
