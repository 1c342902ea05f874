// Makes a composite of a user's operator.

#include "tilestep/operators.h"

#include <algorithm>
#include <cmath>

#include "interp/interpreter.h"
#include "ir/core/composite.h"
#include "ir/core/custom_op.h"
#include "ir/core/rewrite.h"
#include "ir/onnx/import.h"
#include "ir/ops/registry.h"

namespace tilestep {
namespace {

/// Counts the users' functions that this thread is inside.
class Nesting {
 public:
  Nesting() {
    constexpr int deepest = 32;
    if (depth_ == deepest) throw Error("operators are nested more than {} deep; does one use itself?", deepest);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

/// A graph of its own for a user's function to emit into, which then joins the caller's. So the function reaches
/// nothing else of the program, and can work out shapes from constants in whichever pass it is called.
class Draft {
 public:
  Draft(const CompositeCall& call, const Operator& definition)
      : call_(call),
        program_(call.builder.program().scratch()),
        builder_(program_, program_.addGraph(definition.name), interp::evaluate) {
    builder_.context = call.builder.context;
    for (const std::int64_t i : range(call.inputCount())) inputs.push_back(call.has(i) ? take(call.input(i)) : Value{});
    if (arguments_.empty()) throw Error("a registered operator needs an input");
    builder_.knownParameter = [this](ValueId parameter) -> std::optional<Tensor> {
      const auto input = std::ranges::find(inputs, parameter, &Value::id);
      if (input == inputs.end()) return std::nullopt;
      return call_.constant(input - inputs.begin());
    };
    for (const auto& [name, value] : call.attributes.entries()) {
      if (std::ranges::count(definition.attributes, name) > 0) attributes.set(name, value);
    }
  }

  Values inputs;
  Attributes attributes;  ///< Without those that a Builder keeps for itself.

  /// The draft's counterpart of one of the caller's values.
  Value take(Value outer) {
    arguments_.push_back(outer);
    return builder_.parameter(outer.type());
  }

  /// Emits the draft in the caller's graph, and gives the results there.
  Values finish(const Values& results) {
    for (const Value result : results) {
      if (result && &result.builder() != &builder_) throw Error("it gives a value that was kept from another call");
    }
    if (program_.graphs.size() > 1) throw Error("a registered operator cannot have graphs of its own");
    builder_.setResults(results);
    removeDeadOps(program_, builder_.graphId());
    return inlineGraph(call_.builder, builder_.graph(), arguments_);
  }

 private:
  Nesting nesting_;
  const CompositeCall& call_;
  Program program_;
  Builder builder_;
  Values arguments_;
};

Values outputsOf(const Operator& definition, const Draft& draft) {
  if (definition.vertex) return CustomOp::emit(definition.name, draft.inputs, draft.attributes);
  Values outputs = definition.function(draft.inputs, draft.attributes);
  if (const auto unset = std::ranges::find(outputs, ValueId{}, &Value::id); unset != outputs.end()) {
    throw Error("its function gives no value for output {}", unset - outputs.begin());
  }
  return outputs;
}

Values gradientsOf(const Operator& definition, const CompositeCall& call, const Values& used, const Values& given) {
  Draft draft(call, definition);
  // A node may leave off its last outputs, which are then made again. The rest of that is dead code.
  Values outputs = outputsOf(definition, draft), outputGradients;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (i < used.size()) outputs[i] = draft.take(used[i]);
    outputGradients.push_back(i < given.size() && given[i] ? draft.take(given[i]) : fullLike(outputs[i], 0));
  }
  Values gradients = definition.gradient(draft.inputs, outputs, outputGradients, draft.attributes);
  if (gradients.size() < draft.inputs.size()) {
    throw Error("it gives {} gradients for {} inputs; give one for each, empty if that input has none",
                gradients.size(), draft.inputs.size());
  }
  gradients.resize(draft.inputs.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] && draft.inputs[i] && gradients[i].type() != draft.inputs[i].type()) {
      throw Error("it gives {} for input {}, which is {}", gradients[i].type(), i, draft.inputs[i].type());
    }
  }
  return draft.finish(gradients);
}

void checkName(const std::string& name) {
  const std::size_t separator = name.rfind("::");
  const std::string domain = separator == std::string::npos ? "" : name.substr(0, separator);
  if (name.empty() || name.ends_with(':') || name.starts_with(':') || domain == "ai.onnx") {
    throw Error("write its name as 'domain::Name', or as 'Name' alone in ONNX's own domain");
  }
  if (domain == "popxl" || onnx::supportedOperators().contains(name)) {
    throw Error("that name is Tilestep's own; use a domain of yours, as in 'com.example::{}'",
                domain.empty() ? name : name.substr(separator + 2));
  }
}

void checkDefinition(const Operator& definition) {
  checkName(definition.name);
  if (static_cast<bool>(definition.function) == definition.vertex.has_value()) {
    throw Error("give it either a function or a vertex");
  }
  if (!definition.vertex) return;
  const CustomVertex& vertex = *definition.vertex;
  if (!vertex.run || !vertex.cycles || !vertex.reference) throw Error("a vertex needs `run`, `cycles` and `reference`");
  if (vertex.wholeAxes < 0 || vertex.wholeAxes > maxRank) {
    throw Error("wholeAxes is {}, but must be from 0 to {}", vertex.wholeAxes, maxRank);
  }
  if (!std::isfinite(vertex.absoluteError) || vertex.absoluteError < 0) {
    throw Error("absoluteError is {}, but must be finite and not negative", vertex.absoluteError);
  }
}

}  // namespace

void registerOperator(Operator definition) {
  try {
    checkDefinition(definition);
  } catch (const Error& error) {
    throw Error("cannot register the operator '{}': {}", definition.name, error.what());
  }
  // Tables share it, so that copying one runs none of the user's code.
  const auto shared = std::make_shared<const Operator>(std::move(definition));
  Composite composite{.name = shared->name, .attributes = shared->attributes, .isUsers = true};
  composite.expand = [shared](const CompositeCall& call) {
    Draft draft(call, *shared);
    return draft.finish(outputsOf(*shared, draft));
  };
  if (shared->gradient) {
    composite.gradient = [shared](const CompositeCall& call, const Values& outputs, const Values& outputGradients) {
      return gradientsOf(*shared, call, outputs, outputGradients);
    };
  }
  if (shared->vertex) composite.vertex = {shared, &*shared->vertex};
  ops::addToRegistered(std::move(composite));
}

}  // namespace tilestep
