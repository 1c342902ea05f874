#include "ir/onnx/scope.h"

#include <algorithm>
#include <bit>

#include "ir/onnx/node_order.h"
#include "ir/ops/idioms.h"
#include "ir/ops/onnx/families.h"
#include "ir/ops/registry.h"

namespace tilestep::onnx {
namespace {

/// Of graphs and function calls within one another. It also ends a function that calls itself.
constexpr std::int64_t maxNesting = 32;

/// The type of an input's initializer. A scalar fills an input that is declared with more elements than one.
TensorType typeFilledBy(const Tensor& initializer, const ValueInfoProto& input) {
  Shape shape;
  for (const auto& dimension : input.type().tensor_type().shape().dim()) shape.push_back(dimension.dim_value());
  if (initializer.rank() > 0 || std::ranges::any_of(shape, [](std::int64_t size) { return size < 1; })) {
    return initializer.type();
  }
  checkShape(shape);
  return product(shape) > 1 ? TensorType{initializer.dtype(), shape} : initializer.type();
}

/// A graph gets its own copy of an outer constant up to this size, so that its ops can see the content.
constexpr std::int64_t maxCopiedElements = 1024;

/// Saturates, so that sentinels such as Slice's "to the end" keep their meaning.
Tensor narrowedTensor(const Tensor& tensor) {
  if (tensor.dtype() != DType::Int64 && tensor.dtype() != DType::UInt64) return tensor;
  return tensor.converted(DType::Float64).converted(isSigned(tensor.dtype()) ? DType::Int32 : DType::UInt32);
}

std::string definitionOf(const std::string& name, std::int64_t version, const ImportOptions& options) {
  const bool differs = options.asPopart && ops::registered()->find("popart::" + name, version) != nullptr;
  return differs ? "popart::" + name : name;
}

}  // namespace

Value Item::tensor() const {
  if (!value) throw Error("expected a tensor, but found {}", elements ? "a sequence" : "nothing");
  return value;
}

const Values& Item::sequence() const {
  if (!elements) throw Error("expected a sequence, but found {}", value ? "a tensor" : "nothing");
  return *elements;
}

Items itemsOf(const Values& tensors) {
  Items items;
  for (const Value tensor : tensors) items.push_back({tensor});
  return items;
}

Values tensorsOf(std::span<const Item> items) {
  Values tensors;
  for (const Item& item : items) tensors.push_back(item.tensor());
  return tensors;
}

const Item& FormCall::input(std::size_t index) const {
  if (!has(index)) throw Error("input {} is required", index);
  return inputs[index];
}

Subgraph::Subgraph(Builder& outer, std::string name, const Evaluator& evaluator)
    : builder(outer.program(), outer.program().addGraph(std::move(name)), evaluator) {
  builder.context = outer.context;
  builder.knownParameter = [this, &outer](ValueId parameter) -> std::optional<Tensor> {
    const auto found = outerOf_.find(parameter);
    return found == outerOf_.end() ? std::nullopt : outer.specialized(found->second);
  };
}

Value Subgraph::capture(Value outer) {
  Value& inner = innerOf_[outer.id()];
  if (inner) return inner;
  if (outer.elements() <= maxCopiedElements) {
    if (auto content = outer.builder().known(outer)) return inner = builder.constant(std::move(*content));
  }
  inner = builder.parameter(outer.type());
  captured_.push_back(outer);
  outerOf_[inner.id()] = outer;
  return inner;
}

Scope::Scope(Import& shared, Builder& target) : import(shared), builder(target), opsets_(shared.opsets) {}

Scope::Scope(Scope& parent, const std::string& instance)
    : Scope(parent, parent.builder, nullptr,
            fmt::format("{}{}/{}", parent.prefix_, parent.builder.context.origin.name, instance)) {
  Origin& origin = enclosing_.origin;
  origin.scope += (origin.scope.empty() ? "" : "/") + origin.name;
}

Scope::Scope(Scope& parent, Subgraph& subgraph) : Scope(parent, subgraph.builder, &subgraph, parent.prefix_) {
  // Calls from different places can then share one graph.
  enclosing_.origin = {};
}

Scope::Scope(Scope& parent, Builder& target, Subgraph* subgraph, std::string prefix)
    : import(parent.import),
      builder(target),
      parent_(&parent),
      subgraph_(subgraph),
      depth_(parent.depth_ + 1),
      prefix_(std::move(prefix)),
      opsets_(parent.opsets_),
      enclosing_(parent.builder.context) {
  if (depth_ > maxNesting) throw Error("graphs and function calls are nested more than {} deep", maxNesting);
  import.countStep();
}

void Scope::bind(const std::string& name, Item item) {
  if (initializers_.contains(name) || !items_.emplace(name, std::move(item)).second) {
    throw Error("the name '{}' is given to two values", name);
  }
}

Items Scope::run(const GraphProto& graph, const Items& arguments) {
  if (std::ssize(arguments) > graph.input_size()) {
    throw Error("the graph '{}' has {} inputs, but is given {}", graph.name(), graph.input_size(), arguments.size());
  }
  for (int i = 0; i < std::ssize(arguments); ++i) bind(graph.input(i).name(), arguments[i]);
  return run(graph);
}

Items Scope::run(const GraphProto& graph) {
  const auto declare = [&](const std::string& name, std::function<Tensor()> read) {
    if (!items_.contains(name)) initializers_[name] = std::move(read);
  };
  const Model& model = import.model;
  for (const TensorProto& tensor : graph.initializer()) {
    declare(tensor.name(), [&, isMain = parent_ == nullptr] {
      return isMain ? initializerOf(tensor, model) : tensorOf(tensor, model);
    });
  }
  for (const SparseTensorProto& tensor : graph.sparse_initializer()) {
    declare(tensor.values().name(), [&] { return tensorOf(tensor, model); });
  }
  for (const ValueInfoProto& input : graph.input()) {
    if (!items_.contains(input.name()) && !initializers_.contains(input.name())) {
      throw Error("the graph '{}' is given nothing for its input '{}'", graph.name(), input.name());
    }
  }
  const OpContext outer = builder.context;
  try {
    for (const NodeProto* node : inDependencyOrder(graph, std::bind_front(&Scope::isBound, this))) emit(*node);
  } catch (const Error&) {
    builder.context = outer;
    throw;
  }
  builder.context = outer;
  Items outputs;
  for (const ValueInfoProto& output : graph.output()) outputs.push_back(find(output.name()));
  return outputs;
}

bool Scope::isBound(const std::string& name) const {
  return items_.contains(name) || initializers_.contains(name) ||
         (parent_ != nullptr && seesParent_ && parent_->isBound(name));
}

Item Scope::find(const std::string& name) {
  if (name.empty()) return {};
  if (const auto pending = initializers_.extract(name)) items_[name] = {emitInitializer(name, pending.mapped()())};
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  if (parent_ == nullptr || !seesParent_) {
    std::vector<std::string> names;
    for (const auto& [known, item] : items_) names.push_back(known);
    throw Error("'{}' is not an input, an initializer or the output of a node{}", name, didYouMean(name, names));
  }
  Item item = parent_->find(name);
  if (item.value) item.value = fromParent(item.value);
  if (item.elements) {
    for (Value& element : *item.elements) element = fromParent(element);
  }
  return item;
}

Value Scope::fromParent(Value value) { return subgraph_ != nullptr ? subgraph_->capture(value) : value; }

Value Scope::emitInitializer(const std::string& name, Tensor content) {
  if (import.options.narrowIntegers) content = narrowedTensor(content);
  // It belongs to none of its users, and is placed with them later.
  OpContext user = std::exchange(builder.context, enclosing_);
  builder.context.origin = {.type = "Initializer", .name = name};
  const auto& inputs = import.model.proto().graph().input();
  const auto input =
      std::find_if(inputs.begin(), inputs.end(), [&](const ValueInfoProto& value) { return value.name() == name; });
  const bool isInput = parent_ == nullptr && input != inputs.end();
  const TensorType type = isInput ? typeFilledBy(content, *input) : content.type();
  // Other initializers hold shapes and axes, which must stay known.
  const bool variable = parent_ == nullptr && import.options.initializersAsVariables &&
                        (isFloat(content.dtype()) || isInput) && !import.constants.contains(name) &&
                        !(import.options.staysConstant && import.options.staysConstant(name, type));
  const Value value = variable ? builder.read(builder.program().add(Variable{name, type, content}))
                               : broadcastTo(builder.constant(std::move(content)), type.shape);
  builder.context = std::move(user);
  return value.named(prefix_ + name);
}

Value Scope::narrowed(Value value) {
  if (!import.options.narrowIntegers || (value.dtype() != DType::Int64 && value.dtype() != DType::UInt64)) return value;
  if (const Op* const producer = builder.producerOf(value); producer != nullptr && producer->kind == OpKind::Constant) {
    Attributes attributes = producer->attributes;
    attributes.set("value", narrowedTensor(attributes.tensor("value")));
    return builder.primitive(OpKind::Constant, {}, attributes).front();
  }
  return convert(value, isSigned(value.dtype()) ? DType::Int32 : DType::UInt32);
}

Tensor Scope::require(Value value, std::string_view what) {
  if (auto content = builder.specialized(value)) return *content;
  throw Error("{} must follow from constants or from inputs that are given", what);
}

void Scope::noteDataDependence() { import.result.dataDependentOps.push_back(builder.context.origin); }

void Scope::emit(const NodeProto& node) {
  import.countStep();
  const OpContext context = contextOf(node, import.model, enclosing_);
  builder.context = context;
  try {
    Items inputs;
    for (const std::string& name : node.input()) inputs.push_back(find(name));
    while (!inputs.empty() && node.input(std::ssize(inputs) - 1).empty()) inputs.pop_back();
    Items outputs = translate(node, inputs);
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(outputs)) throw Error("has {} outputs, not {}", outputs.size(), node.output_size());
      if (Value& value = outputs[i].value) {
        value = narrowed(value);
        if (!value.name().empty() || builder.producerOf(value) == nullptr) {
          value = builder.composite("Identity", 1, {value}).front();
        }
        value.named(prefix_ + node.output(i));
      }
      bind(node.output(i), outputs[i]);
    }
  } catch (const Error& error) {
    throw Error("{}: {}", describe(context.origin), error.what());
  }
}

Items Scope::translate(const NodeProto& node, const Items& inputs) {
  if (const FunctionProto* function = import.functionOf(node)) return callFunction(*function, node, inputs);
  const std::string name = operatorOf(node);
  const std::int64_t version = versionOf(node, opsets_);
  if (const Form* form = findForm(name, version)) {
    const FormCall call{*this, node, attributesOf(node, import.model), inputs};
    for (const auto& [given, value] : call.attributes.entries()) {
      if (std::ranges::count(form->attributes, given) > 0) continue;
      throw Error("has no attribute '{}' in opset {}{}", given, version, didYouMean(given, form->attributes));
    }
    return form->translate(call);
  }
  if (name == "Identity" && inputs.size() == 1 && !inputs[0].value) return inputs;
  return emitComposite(node, inputs);
}

Items Scope::callFunction(const FunctionProto& function, const NodeProto& node, Items inputs) {
  Scope body(*this, "");
  body.seesParent_ = false;
  body.opsets_ = import.opsetsOf(function);
  inputs.resize(std::max<std::size_t>(inputs.size(), function.input_size()));
  return body.run(instantiate(function, node), inputs);
}

Items Scope::emitComposite(const NodeProto& node, const Items& inputs) {
  const std::string name = operatorOf(node);
  const std::int64_t version = versionOf(node, opsets_);
  const Attributes attributes = attributesOf(node, import.model);
  Values operands;
  for (const Item& input : inputs) operands.push_back(input.empty() ? Value{} : input.tensor());
  if (const auto place = ops::onnx::missingSeed(name, version, attributes, operands, import.options.training)) {
    operands.resize(*place);
    operands.push_back(seedFor(attributes));
  }
  int outputs = node.output_size();
  while (outputs > 1 && node.output(outputs - 1).empty() && name != "Split") --outputs;
  if (outputs == 0) throw Error("it has no outputs");
  const Values results =
      builder.composite(definitionOf(name, version, import.options), version, operands, attributes, outputs);
  noteHeldVariables(node, results.front());
  const auto isData = [&](Value operand) { return operand && !builder.known(operand); };
  if (std::ranges::any_of(ops::onnx::sizingOperands(name, operands), isData)) noteDataDependence();
  return itemsOf(results);
}

/// A float decides a shape only if the op holds its very content. Further back it is a weight, which must be trained.
void Scope::noteHeldVariables(const NodeProto& node, Value result) {
  if (!import.askedVariables) return;
  const Op& op = *builder.producerOf(result);
  for (int i = 0; i < node.input_size(); ++i) {
    const auto asked = import.askedVariables->find(node.input(i));
    if (asked == import.askedVariables->end()) continue;
    // An op whose results are constants, such as Range, has left nothing that would show what it held.
    const bool isHeld = op.kind == OpKind::Constant ? asked->second == import.steps : !op.inputs[i];
    if (isHeld) import.constants.insert(node.input(i));
  }
}

Value Scope::seed() {
  if (parent_ != nullptr) {
    const Value outer = fromParent(parent_->seed());
    return trip ? deriveSeed(outer, trip) : outer;
  }
  if (!seed_) {
    const auto fixed = static_cast<std::int64_t>(import.options.fixedSeed);
    import.result.takesSeed = import.options.seedAsParameter;
    seed_ = import.result.takesSeed ? builder.parameter({DType::UInt32, {2}})
                                    : ops::integers(builder, {fixed, fixed >> 32}, DType::UInt32);
  }
  return seed_;
}

/// Nodes with the same `seed` attribute draw the same numbers, and all others draw their own.
Value Scope::seedFor(const Attributes& attributes) {
  const std::int64_t salt = attributes.has("seed")
                                ? std::bit_cast<std::uint32_t>(static_cast<float>(attributes.real("seed")))
                                : ++import.draws;
  const Value base = seed();
  return deriveSeed(base, builder.scalar(DType::UInt32, salt));
}

}  // namespace tilestep::onnx
