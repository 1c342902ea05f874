#include "ir/passes/aliasing/aliases.h"

#include <set>

#include "ir/base/error.h"
#include "ir/core/composite.h"

namespace tilestep::passes {

bool isView(const Program& program, const Op& op) {
  return op.kind == OpKind::Composite && program.definitionOf(op).isView;
}

std::vector<ValueId> writtenBy(const Program& program, const Op& op) {
  std::vector<ValueId> written;
  if (op.kind != OpKind::Composite) return written;
  for (const std::int64_t index : program.definitionOf(op).writes) written.push_back(op.inputs[index]);
  return written;
}

Aliases::Aliases(const Program& program, const Graph& graph)
    : program_(program), graph_(graph), views_(graph.values.size()), listOf_(range(std::ssize(graph.values))) {
  for (ValueId id{0}; id.index < std::ssize(graph.values); ++id.index) {
    owners_.push_back(id);
    rootLists_.push_back({id});
  }
  for (const Op& op : graph.ops) {
    if (isView(program, op)) addView(op);
    const std::vector<ValueId> written = writtenBy(program, op);
    for (std::size_t i = 0; i < written.size(); ++i) {
      owners_[op.outputs[i].index] = ownerOf(written[i]);
      listOf_[op.outputs[i].index] = listOf_[written[i].index];
    }
  }
}

void Aliases::addView(const Op& view) {
  const std::int64_t index = view.outputs[0].index;
  views_[index] = &view;
  if (view.inputs.size() == 1) {
    listOf_[index] = listOf_[view.inputs[0].index];
    return;
  }
  rootLists_[index].clear();
  std::set<ValueId> seen;
  for (const ValueId base : view.inputs) {
    for (const ValueId root : rootsOf(base)) {
      if (seen.insert(root).second) rootLists_[index].push_back(root);
    }
  }
}

Op Aliases::movementOf(const Op& view) const {
  Program scratch = program_.scratch();
  Builder builder(scratch, scratch.addGraph("view"));
  builder.context = view.context;
  Values operands;
  for (const TensorType& type : graph_.typesOf(view.inputs)) operands.push_back(builder.parameter(type));
  expand(builder, view, operands);
  const std::vector<Op>& ops = builder.graph().ops;
  ensure(ops.size() == 1 && isMovement(ops[0].kind), "a view expands to one movement");
  return ops[0];
}

}  // namespace tilestep::passes
