#include "ir/passes/precision.h"

#include <cmath>
#include <set>

#include "ir/base/error.h"
#include "ir/base/patterns.h"
#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/numerics/convert.h"
#include "ir/passes/editing.h"
#include "ir/passes/float8_products.h"

namespace tilestep::passes {
namespace {

constexpr DType wide = DType::Float32;
/// The least that exporters are seen to write for infinity, apart from the 10,000 that every type holds.
constexpr float leastInfinity = 1e9F;
/// A constant of up to this many elements is a factor or a bound, and not a weight.
constexpr std::int64_t mostFactors = 8;

float largestOf(DType dtype) { return dtype == DType::Float16 ? largestFloat16 : 0x1.fep127F; }

/// Whether an element would overflow, or lose digits below the normal range.
bool isOutOfRange(const Tensor& values, DType dtype) {
  return dtype == DType::Float16 && std::ranges::any_of(values.as<float>(), [](float value) {
           const float size = std::abs(value);
           return (size > 0 && size < 0x1p-14F) || (size > largestFloat16 && size < leastInfinity);
         });
}

/// What the graphs of a model share.
struct Narrowing {
  Program& program;
  const Evaluator& evaluator;
  DType narrow;
  bool hasFloat8Products;
  Patterns kept;
  std::map<GraphId, GraphId> narrowedCallees;
};

class GraphNarrower {
 public:
  /// The parameters and results of a graph that is called are all narrow.
  GraphNarrower(Narrowing& model, GraphId graph, bool isCalled)
      : model_(model),
        old_(std::exchange(model.program[graph], Graph{.name = model.program[graph].name})),
        flow_(old_),
        builder_(model.program, graph, model.evaluator),
        isCalled_(isCalled) {
    for (const Op& op : old_.ops) {
      if (isToBeKept(op)) kept_.insert(&op);
    }
  }

  void emit() {
    for (const ValueId id : old_.parameters) {
      const DType dtype = isCalled_ ? narrowOf(id) : storedTypeOf(id);
      note(id, builder_.parameter({dtype, old_[id].type.shape}, old_[id].name));
    }
    for (const Op& op : old_.ops) emit(op);
    Values results;
    for (const ValueId id : old_.results) {
      results.push_back(isCalled_ || !named_.contains(id) ? as(id, narrowOf(id)) : named_.at(id));
    }
    builder_.setResults(results);
  }

 private:
  DType narrowOf(ValueId id) const { return old_[id].type.dtype == wide ? model_.narrow : old_[id].type.dtype; }

  /// Of an input or a weight.
  DType storedTypeOf(ValueId id) const {
    const bool isKept = std::ranges::any_of(flow_.consumersOf(id), [&](const Op* op) { return kept_.contains(op); });
    return isKept ? old_[id].type.dtype : narrowOf(id);
  }

  bool isToBeKept(const Op& op) {
    const Origin& origin = op.context.origin;
    const std::string path = origin.scope + "/" + origin.name;
    std::vector<std::string> names{origin.type, origin.name, path, "/" + path};
    for (const ValueId id : op.outputs) names.push_back(old_[id].name);
    std::erase(names, "");
    return model_.kept.match(names);
  }

  bool readsWideFactor(const Op& op) const {
    return std::ranges::any_of(operandsOf(op), [&](ValueId id) {
      if (!flow_.isMadeBy(id, OpKind::Constant) || old_[id].type.dtype != wide || needsRange(op, id)) return false;
      const Tensor& value = flow_.producerOf(id)->attributes.tensor("value");
      return value.elements() <= mostFactors && value.isAvailable() && isOutOfRange(value, model_.narrow);
    });
  }

  bool needsRange(const Op& op, ValueId operand) const {
    return op.kind == OpKind::Composite &&
           std::ranges::any_of(model_.program.definitionOf(op).wideOperands,
                               [&](std::size_t i) { return i < op.inputs.size() && op.inputs[i] == operand; });
  }

  void note(ValueId id, Value value) { forms_[{id, value.dtype()}] = named_[id] = value.named(old_[id].name); }

  /// Constants are stored in each type that is asked for, and other values are converted.
  Value as(ValueId id, DType dtype) {
    Value& form = forms_[{id, dtype}];
    if (form) return form;
    if (!flow_.isMadeBy(id, OpKind::Constant)) return form = convert(named_.at(id), dtype);
    const Op& constant = *flow_.producerOf(id);
    Attributes attributes = constant.attributes;
    attributes.set("value", narrowed(attributes.tensor("value"), dtype, old_[id].name));
    const OpContext user = std::exchange(builder_.context, constant.context);
    form = builder_.primitive(OpKind::Constant, {}, attributes).front().named(old_[id].name);
    builder_.context = user;
    return form;
  }

  void emit(const Op& op) {
    if (op.kind == OpKind::Constant) return;
    builder_.context = op.context;
    if (op.kind == OpKind::VariableRead) {
      Variable& variable = model_.program.variables[op.variable().index];
      if (!kept_.contains(&op)) variable.type.dtype = storedTypeOf(op.outputs[0]);
      variable.initial = narrowed(variable.initial, variable.type.dtype, variable.name);
      return note(op.outputs[0], builder_.read(op.variable()));
    }
    const bool isKept = kept_.contains(&op);
    std::optional<Values> results = isKept || readsWideFactor(op) ? std::nullopt : narrowFormOf(op);
    if (!results) {
      Values inputs;
      for (const ValueId id : op.inputs) inputs.push_back(id ? as(id, old_[id].type.dtype) : Value{});
      results = repeatHere(builder_, old_, op, inputs);
      if (op.attributes.flag(effectsFlag)) builder_.graph().ops.back().attributes.set(effectsFlag, 1);
    }
    for (std::size_t i = 0; i < op.outputs.size(); ++i) {
      const Value result = forms_[{op.outputs[i], (*results)[i].dtype()}] = (*results)[i];
      note(op.outputs[i], isKept ? result : convert(result, narrowOf(op.outputs[i])));
    }
  }

  std::optional<Values> narrowFormOf(const Op& op) {
    if (op.kind == OpKind::Bitcast) return std::nullopt;
    Values inputs;
    for (const ValueId id : op.inputs) {
      inputs.push_back(id ? as(id, needsRange(op, id) ? old_[id].type.dtype : narrowOf(id)) : Value{});
    }
    if (op.kind != OpKind::Composite) {
      std::vector<GraphId> callees;
      for (const GraphId callee : op.graphs) callees.push_back(narrowedCallee(callee));
      return builder_.primitive(op.kind, inputs, withNarrowTensors(op.attributes), callees);
    }
    for (std::size_t i = 0; i < 2 && i < inputs.size() && model_.program.definitionOf(op).multiplies; ++i) {
      if (model_.hasFloat8Products && old_[op.inputs[i]].type.dtype == wide) inputs[i] = inFloat8(inputs[i]);
    }
    // An operand that the op holds may be one that must stay as it is, such as Resize's scales, or that must follow.
    for (const bool follows : {false, true}) {
      try {
        return builder_.composite(op.composite, op.version, inputs,
                                  follows ? withNarrowTensors(op.attributes) : op.attributes, std::ssize(op.outputs));
      } catch (const Error&) {
        continue;
      }
    }
    return std::nullopt;
  }

  Value inFloat8(Value factor) {
    Value& rounded = float8Factors_[factor.id()];
    if (!rounded) rounded = roundedToFloat8(factor);
    return rounded;
  }

  Attributes withNarrowTensors(const Attributes& given) const {
    Attributes attributes = given;
    for (const auto& [name, attribute] : given.entries()) {
      const auto* const tensor = std::get_if<Tensor>(&attribute);
      if (tensor != nullptr && tensor->dtype() == wide) attributes.set(name, narrowed(*tensor, model_.narrow, name));
    }
    return attributes;
  }

  GraphId narrowedCallee(GraphId callee) {
    GraphId& copy = model_.narrowedCallees[callee];
    if (!copy) GraphNarrower(model_, copy = addCopyOf(model_.program, callee), true).emit();
    return copy;
  }

  Narrowing& model_;
  const Graph old_;
  const Dataflow flow_;
  Builder builder_;
  bool isCalled_;
  std::set<const Op*> kept_;
  std::map<ValueId, Value> named_;  ///< The form that stands for a value, unless that is a constant.
  std::map<std::pair<ValueId, DType>, Value> forms_;
  std::map<ValueId, Value> float8Factors_;
};

}  // namespace

Tensor narrowed(const Tensor& values, DType dtype, const std::string& name) {
  if (values.dtype() == dtype) return values;
  return values.then({dtype, values.shape()}, [dtype, name](const Tensor& loaded) {
    const float largest = largestOf(dtype);
    if (!anyFiniteBeyond(loaded.as<float>(), largest)) return loaded.converted(dtype);
    Tensor bounded = Tensor::fromBytes(loaded.type(), loaded.bytes());
    for (float& value : bounded.as<float>()) {
      if (std::abs(value) <= largest || !std::isfinite(value)) continue;
      if (std::abs(value) < leastInfinity) {
        throw Error("'{}' holds {}, which is beyond {}; name the ops that read it with --keep-float32", name, value,
                    dtype);
      }
      value = std::copysign(largest, value);
    }
    return bounded.converted(dtype);
  });
}

void narrowPrecision(Program& program, GraphId forward, const RunOptions& options, const Evaluator& evaluator) {
  if (options.precision == Precision::Float32) return;
  Narrowing model{program, evaluator, options.precision == Precision::BFloat16 ? DType::BFloat16 : DType::Float16,
                  options.precision == Precision::Float8, Patterns("--keep-float32", options.keepFloat32)};
  GraphNarrower(model, forward, false).emit();
  model.kept.checkAllMatched("op's type or name");
}

}  // namespace tilestep::passes
