// The vertices that compute several ops: an elementwise op or a reduction, with the ops that are fused into it.

#include <algorithm>
#include <utility>

#include "emu/lower/graph/graph_lowering.h"
#include "ir/core/library_function.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {

View GraphLowering::fuse(const Op& root) {
  Ints members = std::move(awaitingRoot_[position_]);
  awaitingRoot_.erase(position_);
  members.push_back(static_cast<std::int64_t>(position_));

  std::map<ValueId, View> operands;
  for (const std::int64_t member : members) {
    for (const ValueId id : graph_.ops[member].inputs) {
      if (views_[id.index]) operands[id] = views_[id.index];
    }
  }
  // An elementwise vertex may write over what dies. A reduction's operands stay in the room that it plans for.
  const auto releaseOperands = [&] {
    for (const std::int64_t member : members) releaseDying(graph_.ops[member].inputs);
  };
  if (isElementwise(root.kind)) releaseOperands();
  const View result = emitFused(root, members, operands);
  releaseOperands();
  return result;
}

View GraphLowering::emitFused(const Op& root, const Ints& members, const std::map<ValueId, View>& operands) {
  const TensorType &result = graph_[root.outputs[0]].type, &terms = graph_[root.inputs[0]].type;
  if (result.elements() == 0) return constantView(Tensor::zeros({result.dtype, {}}), result.shape);
  if (terms.elements() == 0) return constantView(identityOf(root.combiner(), result.dtype), result.shape);
  if (root.kind == OpKind::WindowReduce) {
    const auto& [id, view] = *operands.begin();
    return lowerWindowReduce(whole_.kernels, root, view, graph_[id].type.dtype, result);
  }

  Fusion fusion;
  std::map<ValueId, Fusion::Term> values;
  for (const auto& [id, view] : operands) values[id] = fusion.operand(view, graph_[id].type.dtype, isExpendable(view));
  for (const std::int64_t member : members) {
    const Op& op = graph_.ops[member];
    if (op.kind == OpKind::Reduce) break;
    std::vector<Fusion::Term> inputs;
    for (const ValueId id : op.inputs) inputs.push_back(values.at(id));
    const ValueInfo& value = graph_[op.outputs[0]];
    values[op.outputs[0]] = fusion.apply({op.kind, graph_[op.inputs.back()].type.dtype, value.type.dtype}, inputs,
                                         {analysis_.fusions.standsForFloat16[member],
                                          op.attributes.text(stepOfAttribute, ""), op.attributes.flag(lastStepFlag)});
    // A value that several vertices work out is shown once.
    const bool isFirst = &op != &root && std::cmp_equal(analysis_.fusions.roots[member].front(), position_);
    if (whole_.isObserved() && isFirst && value.probe) fusion.tap(value.probe);
  }
  if (root.kind != OpKind::Reduce) return fusion.emit(whole_.kernels, result.shape);

  const Fusion::Reduced reduced = fusion.reduce(whole_.kernels, root.combiner(), terms, root.attributes.ints("axes"));
  for (const auto& [id, view] : operands) {
    const Fusion::Term term = values.at(id);
    if (term.kind == Fusion::Term::Kind::Input) keepFetched(id, reduced.fetched[term.index]);
  }
  return reshape(reduced.result, result.shape);
}

void GraphLowering::keepFetched(ValueId id, const View& fetched) {
  const bool isReadAgain = std::cmp_greater(analysis_.fusions.lastFusedUse[id.index], position_);
  if (!fetched || fetched->shape != views_[id.index]->shape || !isReadAgain) return;
  // A variable that is about to be updated is better read where it is.
  const auto variable = whole_.variableOfBuffer.find(underRearrangements(views_[id.index])->buffer);
  if (variable != whole_.variableOfBuffer.end() && analysis_.written.contains(variable->second)) return;
  Buffer& buffer = emitter_.device[fetched->buffer];
  buffer.kind = traces::BufferKind::Activation;
  if (!graph_[id].name.empty()) buffer.name = graph_[id].name;
  bind(id, fetched);
}

}  // namespace tilestep::emu
