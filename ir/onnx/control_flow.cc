// If, and PopART's Call.

#include "ir/onnx/control_flow.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep::onnx {
namespace {

Items branchAtRunTime(const FormCall& call, Value condition) {
  Scope& scope = call.scope;
  const auto build = [&](Subgraph& branch, std::string_view attribute) {
    branch.builder.setResults(tensorsOf(Scope(scope, branch).run(graphOf(call.node, attribute), {})));
  };
  Subgraph ifTrue(scope.builder, "then", scope.import.options.evaluator);
  Subgraph ifFalse(scope.builder, "else", scope.import.options.evaluator);
  // Both graphs take the values that either uses, in one order.
  build(ifTrue, "then_branch");
  for (const Value value : ifTrue.captured()) ifFalse.capture(value);
  build(ifFalse, "else_branch");
  for (const Value value : ifFalse.captured()) ifTrue.capture(value);
  return itemsOf(
      scope.builder.branch(condition, ifTrue.builder.graphId(), ifFalse.builder.graphId(), ifTrue.captured()));
}

bool followsFromFlags(const Scope& scope, Value condition) {
  Builder& builder = scope.builder;
  if (builder.graphId() != scope.import.result.forward) return false;
  std::set<ValueId> seen;
  for (std::vector pending{condition.id()}; !pending.empty();) {
    const Value value = builder.value(pending.back());
    pending.pop_back();
    const Op* const op = builder.producerOf(value);
    if (op == nullptr ? !scope.import.options.flags.contains(value.name()) : isEffect(op->kind)) return false;
    if (op == nullptr) continue;
    std::ranges::copy_if(op->inputs, std::back_inserter(pending),
                         [&](ValueId id) { return id && seen.insert(id).second; });
  }
  return builder.specialized(condition).has_value();
}

Items translateIf(const FormCall& call) {
  const Value condition = call.input(0).tensor();
  const auto chosenNow = [&] {
    const GraphProto& branch = graphOf(call.node, decide(call.scope, condition) ? "then_branch" : "else_branch");
    return Scope(call.scope, "").run(branch, {});
  };
  if (call.scope.builder.known(condition) || followsFromFlags(call.scope, condition)) return chosenNow();
  return firstThatWorks(call.scope, [&] { return branchAtRunTime(call, condition); }, chosenNow);
}

/// An earlier graph that is the same as the newest one, which is then dropped; or else the newest.
GraphId shared(Program& program, GraphId graph) {
  if (graph.index + 1 != std::ssize(program.graphs)) return graph;
  for (std::int64_t index = 0; index < graph.index; ++index) {
    if (program.graphs[index] != program[graph]) continue;
    program.graphs.pop_back();
    return {index};
  }
  return graph;
}

Items translateCall(const FormCall& call) {
  Scope& scope = call.scope;
  const GraphProto& graph = graphOf(call.node, "callee");
  Values arguments = tensorsOf(call.inputs);
  Subgraph callee(scope.builder, graph.name(), scope.import.options.evaluator);
  const Values parameters = parametersLike(callee.builder, arguments);
  for (int i = 0; i < std::min<int>(std::ssize(parameters), graph.input_size()); ++i) {
    parameters[i].named(graph.input(i).name());
  }
  callee.builder.setResults(tensorsOf(Scope(scope, callee).run(graph, itemsOf(parameters))));
  append(arguments, callee.captured());
  return itemsOf(scope.builder.call(shared(scope.builder.program(), callee.builder.graphId()), arguments));
}

}  // namespace

Values parametersLike(Builder& builder, const Values& values) {
  Values parameters;
  for (const Value value : values) parameters.push_back(builder.parameter(value.type()));
  return parameters;
}

Items firstThatWorks(Scope& scope, const std::function<Items()>& preferred, const std::function<Items()>& fallback) {
  ImportedModel& result = scope.import.result;
  const std::size_t graphs = result.program.graphs.size();
  const std::size_t noted = result.dataDependentOps.size();
  std::string reason;
  try {
    return preferred();
  } catch (const Error& error) {
    reason = error.what();
    result.program.graphs.resize(graphs);
    result.dataDependentOps.resize(noted);
  }
  try {
    return fallback();
  } catch (const Error& error) {
    // A fault in the graph itself meets both, and is told once.
    if (reason == error.what() || reason.find('\n') != std::string::npos) throw Error("{}", reason);
    throw Error("{}\n  It cannot be decided at run time: {}", error.what(), reason);
  }
}

/// A condition on scalars, or on inputs that already decide a shape, makes the model depend on its data no further.
bool decide(Scope& scope, Value condition) {
  const std::vector<std::string>& specialized = scope.import.result.specializedInputs;
  const std::size_t before = specialized.size();
  const bool holds = scope.require(condition, "its shapes depend on its condition, which").item() != 0;
  const auto isData = [&](const std::string& name) {
    return scope.import.options.inputValues.at(name).elements() != 1;
  };
  if (std::ranges::any_of(std::span(specialized).subspan(before), isData)) scope.noteDataDependence();
  return holds;
}

std::span<const Form> controlFlowForms() {
  static const std::vector<Form> forms{
      {"If", 1, translateIf},
      {"ai.graphcore::Call", 1, translateCall},
  };
  return forms;
}

}  // namespace tilestep::onnx
