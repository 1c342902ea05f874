#include "ir/passes/inline_calls.h"

#include <algorithm>

#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

Values emitCallee(Builder& builder, const Op& call, const Values& arguments) {
  const Graph& callee = builder.program()[call.graphs[0]];
  ValueMap values(callee);
  values.bind(callee.parameters, arguments);
  for (Op op : callee.ops) {
    if (call.context.stage || !op.context.ipu) op.context.ipu = call.context.ipu;
    op.context.stage = call.context.stage;
    op.context.annotations = op.context.annotations.over(call.context.annotations);
    builder.context = op.context;
    const Values inputs = values.of(op.inputs);
    values.bind(op.outputs,
                op.kind == OpKind::Call ? emitCallee(builder, op, inputs) : repeatHere(builder, callee, op, inputs));
  }
  return values.of(callee.results);
}

}  // namespace

void inlineCalls(Program& program, GraphId graph) {
  if (std::ranges::count(program[graph].ops, OpKind::Call, &Op::kind) == 0) return;
  rewriteGraph(program, graph,
               [](Builder& builder, const Graph&, const Op& op, const Values& inputs) -> std::optional<Values> {
                 if (op.kind != OpKind::Call) return std::nullopt;
                 Values results = emitCallee(builder, op, inputs);
                 builder.context = op.context;
                 // A result may be an argument, or be returned twice, and yet needs its own name.
                 for (Value& result : results) result = alias(result);
                 return results;
               });
}

}  // namespace tilestep::passes
