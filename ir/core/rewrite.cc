#include "ir/core/rewrite.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/composite.h"

namespace tilestep {
namespace {

Values replace(Builder& builder, const Graph& source, const Op& op, const Values& inputs, const OpRewrite& rewrite) {
  builder.context = op.context;
  std::optional<Values> results = rewrite ? rewrite(builder, source, op, inputs) : std::nullopt;
  if (!results) return builder.clone(source, op, inputs);
  ensure(results->size() == op.outputs.size(), "a rewrite gives as many results as the op had");
  for (std::size_t i = 0; i < op.outputs.size(); ++i) {
    if (!(*results)[i]) continue;
    ValueInfo& result = builder.graph()[(*results)[i].id()];
    if (result.name.empty()) result.name = source[op.outputs[i]].name;
    if (!result.probe) result.probe = source[op.outputs[i]].probe;
  }
  return *results;
}

bool hasComposites(const Graph& graph) {
  return std::ranges::any_of(graph.ops, [](const Op& op) { return op.kind == OpKind::Composite; });
}

std::optional<Values> expandComposite(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
  if (op.kind != OpKind::Composite) return {};
  Values results = expand(builder, op, inputs);
  if (builder.graph().typesOf(idsOf(results)) != old.typesOf(op.outputs)) {
    throw Error("{} has results of other types than its operands give", describe(op));
  }
  return results;
}

}  // namespace

Values inlineGraph(Builder& builder, const Graph& source, const Values& arguments, const OpRewrite& rewrite) {
  ensure(arguments.size() == source.parameters.size(), "a graph is given one argument per parameter");
  Values mapped(source.values.size());
  const auto lookUp = [&](const std::vector<ValueId>& ids) {
    Values values;
    for (const ValueId id : ids) values.push_back(id ? mapped[id.index] : Value{});
    return values;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) mapped[source.parameters[i].index] = arguments[i];
  OpContext outer = builder.context;
  for (const Op& op : source.ops) {
    const Values results = replace(builder, source, op, lookUp(op.inputs), rewrite);
    for (std::size_t i = 0; i < results.size(); ++i) mapped[op.outputs[i].index] = results[i];
  }
  builder.context = std::move(outer);
  return lookUp(source.results);
}

void rewriteGraph(Program& program, GraphId graph, const OpRewrite& rewrite, const Evaluator& evaluator) {
  const Graph old = std::exchange(program[graph], Graph{.name = program[graph].name});
  Builder builder(program, graph, evaluator);
  Values parameters;
  for (const ValueId id : old.parameters) parameters.push_back(builder.parameter(old[id].type, old[id].name));
  builder.setResults(inlineGraph(builder, old, parameters, rewrite));
}

void removeDeadOps(Program& program, GraphId graph) {
  Graph& body = program[graph];
  std::vector<bool> used(body.values.size());
  for (const ValueId id : body.results) used[id.index] = true;
  std::vector<bool> kept(body.ops.size());
  for (std::size_t i = body.ops.size(); i-- > 0;) {
    const Op& op = body.ops[i];
    kept[i] =
        std::ranges::any_of(op.outputs, [&](ValueId id) { return used[id.index]; }) || hasSideEffects(program, op);
    for (const ValueId id : op.inputs) {
      if (id && kept[i]) used[id.index] = true;
    }
  }
  std::vector<Op> all = std::exchange(body.ops, {});
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (kept[i]) body.ops.push_back(std::move(all[i]));
  }
}

void decompose(Program& program, const std::vector<GraphId>& roots) {
  // Expansions bring composites and graphs of their own, so repeat until none is left.
  for (bool changed = true; changed;) {
    changed = false;
    for (const GraphId id : calleesFirst(program, roots)) {
      if (!hasComposites(program[id])) continue;
      rewriteGraph(program, id, expandComposite);
      removeDeadOps(program, id);
      changed = true;
    }
  }
}

void decompose(Program& program) { decompose(program, calleesFirst(program)); }

}  // namespace tilestep
