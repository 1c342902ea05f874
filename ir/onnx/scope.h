#pragma once

// The importer's inner workings: ONNX's nested scopes of names, and the graphs that they become.

#include <functional>
#include <map>
#include <set>
#include <span>

#include "ir/onnx/import.h"
#include "ir/onnx/protos.h"

namespace tilestep::onnx {

/// What a name stands for. With neither part it is an omitted operand, or an optional that is empty.
/// Sequences exist only while a model is imported, so their lengths must be known then.
struct Item {
  Value value;
  std::optional<Values> elements;

  /// These throw for an item of another kind.
  Value tensor() const;
  const Values& sequence() const;
  bool empty() const { return !value && !elements; }
};
using Items = std::vector<Item>;

Items itemsOf(const Values& tensors);
Values tensorsOf(std::span<const Item> items);

/// The opset of each domain.
using Opsets = std::map<std::string, std::int64_t>;

/// What all the scopes of one import share.
struct Import {
  Import(const Model& source, const ImportOptions& given);

  const Model& model;
  const ImportOptions& options;
  ImportedModel result;
  Opsets opsets;
  /// Nodes and nested graphs so far.
  std::int64_t steps = 0;
  /// Random nodes so far.
  std::int64_t draws = 0;
  /// Whether the content of the seed parameter was asked for.
  bool seedWasNeeded = false;
  /// Initializers that decide a shape, and so are no variables. A first import finds them, and a second has them.
  std::set<std::string> constants;
  /// In a first import, the variables whose contents were asked for, each with the step that first did.
  std::optional<std::map<std::string, std::int64_t>> askedVariables;

  /// The model's own function that a node calls, or null.
  const FunctionProto* functionOf(const NodeProto& node) const;
  Opsets opsetsOf(const FunctionProto& function) const;
  /// Throws when a model expands past all reason.
  void countStep();

 private:
  std::map<std::tuple<std::string, std::string, std::string>, const FunctionProto*> functions_;
};

/// The opset in which a node is meant.
std::int64_t versionOf(const NodeProto& node, const Opsets& opsets);

/// A graph under construction for a control-flow op. ONNX's graphs see the names around them and the IR's do not,
/// so each outer value that is used becomes one more parameter.
class Subgraph {
 public:
  Subgraph(Builder& outer, std::string name, const Evaluator& evaluator);

  Builder builder;

  Value capture(Value outer);
  /// The outer values for the parameters that capture() added, in their order.
  const Values& captured() const { return captured_; }

 private:
  Values captured_;
  std::map<ValueId, Value> innerOf_;
  std::map<ValueId, Value> outerOf_;
};

/// The names of one ONNX graph.
class Scope {
 public:
  /// The model's main graph.
  Scope(Import& shared, Builder& target);
  /// A graph that is emitted in line, in place of the current node of `parent`. Its values' names start with
  /// that node's and `instance`.
  Scope(Scope& parent, const std::string& instance);
  /// A graph that stays one.
  Scope(Scope& parent, Subgraph& subgraph);

  Import& import;
  Builder& builder;
  /// In the body of a loop, which trip it is: random ops draw afresh on each.
  Value trip;

  void bind(const std::string& name, Item item);
  /// Emits a graph on `arguments` and gives its outputs. Inputs beyond the arguments must have initializers.
  Items run(const GraphProto& graph, const Items& arguments);
  /// The same for a graph whose inputs are already bound.
  Items run(const GraphProto& graph);
  Item find(const std::string& name);

  /// A value as ImportOptions::narrowIntegers has it.
  Value narrowed(Value value);
  /// The content of a value that decides a shape or a trip count. Throws if it cannot be known.
  Tensor require(Value value, std::string_view what);
  /// Notes that the current node's shapes hold only for the inputs' contents.
  void noteDataDependence();

 private:
  Scope(Scope& parent, Builder& target, Subgraph* subgraph, std::string prefix);

  bool isBound(const std::string& name) const;
  void emit(const NodeProto& node);
  Items translate(const NodeProto& node, const Items& inputs);
  Items callFunction(const FunctionProto& function, const NodeProto& node, Items inputs);
  Items emitComposite(const NodeProto& node, const Items& inputs);
  void noteHeldVariables(const NodeProto& node, Value result);
  Value emitInitializer(const std::string& name, Tensor content);
  Value fromParent(Value value);
  Value seed();
  Value seedFor(const Attributes& attributes);

  Scope* parent_ = nullptr;
  Subgraph* subgraph_ = nullptr;
  bool seesParent_ = true;
  std::int64_t depth_ = 0;
  std::string prefix_;
  Opsets opsets_;
  OpContext enclosing_;
  std::map<std::string, Item> items_;
  std::map<std::string, std::function<Tensor()>> initializers_;  ///< Those that are not yet emitted.
  Value seed_;
};

/// A node of an operator that is no composite, because it has graphs or works on more than tensors.
struct FormCall {
  Scope& scope;
  const NodeProto& node;
  Attributes attributes;
  const Items& inputs;

  bool has(std::size_t input) const { return input < inputs.size() && !inputs[input].empty(); }
  /// Throws if the operand was omitted.
  const Item& input(std::size_t index) const;
  std::span<const Item> inputsFrom(std::size_t first) const {
    return std::span(inputs).subspan(std::min(first, inputs.size()));
  }
};

struct Form {
  std::string_view name;
  std::int64_t since;
  Items (*translate)(const FormCall&);
  std::vector<std::string> attributes;  ///< All that it accepts, but for graphs and types.
};

std::span<const Form> controlFlowForms();
std::span<const Form> graphcoreForms();
std::span<const Form> loopForms();
std::span<const Form> sequenceForms();
/// The form of that name in force at opset `version`, or null.
const Form* findForm(std::string_view name, std::int64_t version);

/// Throws unless every operator that the model uses can be imported, and lists all that cannot.
void checkOperators(const Import& import);

}  // namespace tilestep::onnx
