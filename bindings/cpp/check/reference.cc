#include "bindings/cpp/check/reference.h"

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"
#include "ir/core/composite.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep {
namespace {

/// A gradient or an update is many primitives, which all go by the op that they are for.
std::string describeFor(const Op& op, const ValueInfo& value) {
  const bool isPart = value.name.empty() && op.kind != OpKind::Composite;
  return fmt::format("{}{}{}{}", isPart ? nameOf(op.kind) : "", isPart ? " in " : "",
                     op.context.phase == Phase::Backward    ? "the gradient of "
                     : op.context.phase == Phase::Recompute ? "the recomputation of "
                                                            : "",
                     describe(op.context.origin));
}

/// An op such as Identity gives back its operand, which has a probe of its own.
std::optional<Values> expandKeepingProbes(Builder& builder, const Graph& /*old*/, const Op& op, const Values& inputs) {
  if (op.kind != OpKind::Composite) return std::nullopt;
  const ValueId firstNew{std::ssize(builder.graph().values)};
  Values results = expand(builder, op, inputs);
  for (Value& result : results) {
    if (result.id() < firstNew) result = passes::alias(result);
  }
  return results;
}

}  // namespace

Reference::Reference(Program marked) : program_(std::move(marked)) {
  for (const GraphId id : calleesFirst(program_)) {
    const Graph& graph = program_[id];
    for (const Op& op : graph.ops) {
      for (const ValueId output : op.outputs) {
        const ValueInfo& value = graph[output];
        if (value.probe) landmarks_[value.probe] = {value.name, describeFor(op, value), value.type};
      }
    }
    rewriteGraph(program_, id, expandKeepingProbes);
    removeDeadOps(program_, id);
  }
  decompose(program_);

  for (const GraphId id : calleesFirst(program_)) {
    for (const Op& op : program_[id].ops) {
      for (const TensorType& type : program_[id].typesOf(op.outputs)) {
        if (isArithmeticFloat(type.dtype)) coarsest_ = coarser(coarsest_, type.dtype);
        quantises_ = quantises_ || op.kind == OpKind::Round || (op.kind == OpKind::Convert && isNarrow(type.dtype));
      }
    }
  }
}

}  // namespace tilestep
