#include "ir/passes/memory/weight_views.h"

#include <algorithm>
#include <map>

#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"

namespace tilestep::passes {
namespace {

class ViewRepeater {
 public:
  ViewRepeater(Program& program, GraphId graph, const StepOptions& options)
      : rebuild_(program, graph), options_(options) {}

  void emit(const std::set<VariableId>& variables) {
    std::set<ValueId> weights;
    const auto isWeight = [&](ValueId id) { return weights.contains(id); };
    for (const Op& op : rebuild_.old.ops) {
      rebuild_.keep(op, operandsFor(op, op));
      const std::vector<ValueId> operands = operandsOf(op);
      const bool isView = !operands.empty() && std::ranges::all_of(operands, isWeight) &&
                          onlyMoves(rebuild_.builder.program(), rebuild_.old, op);
      if (isView) views_.insert(&op);
      if (isView || (op.kind == OpKind::VariableRead && variables.contains(op.variable()))) {
        weights.insert(op.outputs.begin(), op.outputs.end());
      }
    }
  }

 private:
  /// The operands of `op`, as they are in the period of `user`.
  Values operandsFor(const Op& op, const Op& user) {
    Values inputs = rebuild_.values.of(op.inputs);
    const std::optional<std::int64_t> period = periodWantedBy(user, options_);
    for (std::size_t i = 0; period && i < inputs.size(); ++i) {
      const Op* const view = inputs[i] ? rebuild_.flow.producerOf(op.inputs[i]) : nullptr;
      if (!views_.contains(view) || view->context.ipu != user.context.ipu ||
          periodWantedBy(*view, options_) == period) {
        continue;
      }
      if (!repeats_.contains({op.inputs[i], *period})) repeat(*view, user, *period);
      inputs[i] = repeats_.at({op.inputs[i], *period});
    }
    return inputs;
  }

  void repeat(const Op& view, const Op& user, std::int64_t period) {
    const Values inputs = operandsFor(view, user);
    rebuild_.builder.context = contextBeside(user.context, {});
    rebuild_.builder.context.origin = view.context.origin;
    const Values results = repeatHere(rebuild_.builder, rebuild_.old, view, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) repeats_[{view.outputs[i], period}] = results[i];
  }

  Rebuild rebuild_;
  const StepOptions& options_;
  std::set<const Op*> views_;
  std::map<std::pair<ValueId, std::int64_t>, Value> repeats_;
};

}  // namespace

bool onlyMoves(const Program& program, const Graph& graph, const Op& op) {
  if (op.kind != OpKind::Composite) return isMovement(op.kind);
  Program scratch = program.scratch();
  Builder trial(scratch, scratch.addGraph("view"));
  Values parameters;
  for (const ValueId input : op.inputs) parameters.push_back(input ? trial.parameter(graph[input].type) : Value{});
  trial.setResults(trial.clone(graph, op, parameters));
  decompose(scratch, {trial.graphId()});
  return std::ranges::all_of(trial.graph().ops, [](const Op& inner) { return isMovement(inner.kind); });
}

void repeatViews(Program& program, GraphId microBatch, const std::set<VariableId>& variables,
                 const StepOptions& options) {
  ViewRepeater(program, microBatch, options).emit(variables);
  removeDeadOps(program, microBatch);
}

}  // namespace tilestep::passes
