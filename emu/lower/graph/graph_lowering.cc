#include "emu/lower/graph/graph_lowering.h"

#include <algorithm>
#include <utility>

#include "emu/lower/primitives/custom.h"
#include "ir/base/error.h"
#include "ir/base/interruption.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

/// A view that has grown past this is copied, or chains of updates by slice and concat would grow without bound.
constexpr std::int64_t maxViewNodes = 48;

View zeros(const TensorType& type) { return constantView(Tensor::zeros({type.dtype, {}}), type.shape); }

double memoryProportionOf(const Op& op, const RunOptions& options) {
  if (op.kind != OpKind::Dot && op.kind != OpKind::Conv) return 1;
  return op.context.annotations.memoryProportion.value_or(options.memoryProportion.value_or(1));
}

}  // namespace

GraphLowering::GraphLowering(ProgramLowering& whole, GraphId graph)
    : whole_(whole),
      emitter_(whole.emitter),
      graph_(whole.program[graph]),
      analysis_(whole.analyses.at(graph)),
      views_(graph_.values.size()) {}

std::vector<View> GraphLowering::lower(ProgramLowering& whole, GraphId graph, const std::vector<View>& arguments,
                                       bool isInlined) {
  GraphLowering walk(whole, graph);
  walk.isInlined_ = isInlined;
  const Graph& body = walk.graph_;
  whole.stack.push_back(&walk);
  for (std::size_t i = 0; i < arguments.size(); ++i) walk.bind(body.parameters[i], arguments[i]);
  for (; walk.position_ < body.ops.size(); ++walk.position_) {
    interruptionPoint();
    walk.lowerOp(body.ops[walk.position_]);
  }
  walk.flushBatch();
  std::vector<View> results = walk.viewsOf(body.results);
  for (const ValueId id : body.results) walk.release(id);
  whole.stack.pop_back();
  return results;
}

void GraphLowering::lowerOp(const Op& op) {
  if (const Ints& roots = analysis_.fusions.roots[position_]; !roots.empty()) {
    for (const std::int64_t root : roots) awaitingRoot_[root].push_back(static_cast<std::int64_t>(position_));
    return;
  }
  if (!joinsBatch(op)) flushBatch();
  emitter_.beginOp(op);
  whole_.kernels.beginOp(op, memoryProportionOf(op, whole_.options));
  if (!op.outputs.empty()) emitter_.label = labelOf(op.outputs[0]);

  if (op.kind == OpKind::VariableWrite) {
    writeVariable(op);
  } else if (op.kind == OpKind::Copy) {
    addCopy(op);
  } else if (op.kind == OpKind::CodeLoad) {
    loadCode(op);
  } else if (isTransfer(op.kind) || op.kind == OpKind::Print) {
    addTransfer(op);
  } else {
    const std::vector<View> results = isControlFlow(op.kind) ? lowerControlFlow(op) : compute(op);
    for (std::size_t i = 0; i < results.size(); ++i) bind(op.outputs[i], results[i]);
    if (whole_.isObserved() && batch_.first == nullptr) probe(op);
  }
  releaseDying(op.inputs);
}

std::vector<View> GraphLowering::compute(const Op& op) {
  if (isElementwise(op.kind) || op.kind == OpKind::Reduce || op.kind == OpKind::WindowReduce) return {fuse(op)};
  const TensorType& result = graph_[op.outputs[0]].type;
  const std::vector<View> operands = viewsOf(op.inputs);
  const Attributes& attributes = op.attributes;
  KernelLowering& kernels = whole_.kernels;
  const bool isIndexed = op.kind == OpKind::Gather || op.kind == OpKind::Scatter;
  if (isIndexed && attributes.flag("strict") && operands[0]->shape[1] == 0 && operands[1]->elements() > 0) {
    throw Error("{}: every index is out of range for an axis of size 0", describe(op));
  }
  if (result.elements() == 0) {
    std::vector<View> empties;
    for (const ValueId id : op.outputs) empties.push_back(zeros(graph_[id].type));
    return empties;
  }
  if (isMovement(op.kind)) return {move(op, operands)};
  if (isCollective(op.kind)) return {lowerCollective(kernels.emitter, whole_.circuits, op, operands[0], result.dtype)};

  const bool readsNothing = std::ranges::any_of(operands, [](const View& view) { return view->elements() == 0; });
  const auto indexing = [&] {
    return Indexing{result.dtype, graph_[op.inputs[1]].type.dtype, operands[0]->shape[1], attributes.flag("strict")};
  };
  switch (op.kind) {
    case OpKind::Constant:
      return {constantView(attributes.tensor("value"), result.shape, graph_[op.outputs[0]].name)};
    case OpKind::VariableRead:
      return {variableOf(op)};
    case OpKind::ReplicaIndex: {
      std::vector<Tensor> indices;
      for (const std::int64_t replica : range(whole_.program.replicas)) {
        indices.push_back(Tensor::fromInts(result, {replica}));
      }
      return {emitter_.storage.addConstant("replica index", emitter_.place(), {}, indices)};
    }
    case OpKind::Dot:
    case OpKind::Conv:
      return {lowerContraction(kernels, graph_, op, operands,
                               op.context.annotations.partials.value_or(whole_.options.partials))};
    case OpKind::Scan:
      return {lowerScan(kernels, op.combiner(), operands[0], result.dtype)};
    case OpKind::Sort:
      return sort(op, operands[0]);
    case OpKind::Custom:
      return lowerCustom(kernels, whole_.program, graph_, op, operands);
    case OpKind::Gather:
      return {readsNothing ? zeros(result) : lowerGather(kernels, operands[0], operands[1], indexing())};
    case OpKind::Scatter: {
      if (readsNothing) return {operands[0]};
      releaseDying(op.inputs);
      const auto combiner = attributes.has("combiner") ? std::optional(op.combiner()) : std::nullopt;
      return {lowerScatter(kernels, operands, indexing(), combiner, graph_[op.inputs[2]].type.dtype,
                           isExpendable(operands[0]))};
    }
    default:
      throw Error("{} must be decomposed before it is lowered", describe(op));
  }
}

View GraphLowering::move(const Op& op, const std::vector<View>& operands) {
  const Attributes& attributes = op.attributes;
  const Shape& shape = graph_[op.outputs[0]].type.shape;
  View view = operands[0];
  if (op.kind == OpKind::Reshape) view = reshape(view, shape);
  if (op.kind == OpKind::Transpose) view = transpose(view, attributes.ints("permutation"));
  if (op.kind == OpKind::Broadcast) view = broadcast(view, shape);
  if (op.kind == OpKind::Slice) view = slice(view, attributes.ints("starts"), shape, attributes.ints("steps"));
  if (op.kind == OpKind::Concat) view = concat(operands, attributes.integer("axis"));
  if (op.kind == OpKind::Pad) {
    const Tensor& value = attributes.tensor("value");
    view = view->elements() == 0
               ? constantView(value, shape)
               : pad(view, value, attributes.ints("low"), attributes.ints("high"), attributes.ints("interior"));
  }
  if (view->nodes <= maxViewNodes) return view;
  flushBatch();
  emitter_.beginOp(op);
  return emitter_.copyOf(view, emitter_.storage.placeOf(view), "rearrange");
}

/// The columns that nothing reads are left as zeros.
std::vector<View> GraphLowering::sort(const Op& op, const View& x) {
  const std::int64_t wanted = analysis_.sortedColumns.at(op.outputs[0]);
  std::vector<View> results =
      lowerSort(whole_.kernels, x, graph_[op.inputs[0]].type.dtype, op.attributes.flag("descending"), wanted);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] =
        concat({results[i], zeros({graph_[op.outputs[i]].type.dtype, {x->shape[0], x->shape[1] - wanted}})}, 1);
  }
  return results;
}

std::vector<View> GraphLowering::viewsOf(const std::vector<ValueId>& ids) const {
  std::vector<View> views;
  for (const ValueId id : ids) views.push_back(views_[id.index]);
  return views;
}

void GraphLowering::bind(ValueId id, const View& view) {
  release(id);
  if (analysis_.lastUse[id.index] < 0) return;
  views_[id.index] = view;
  emitter_.storage.hold(view);
}

void GraphLowering::release(ValueId id) {
  if (const View view = std::exchange(views_[id.index], nullptr)) emitter_.storage.release(view);
}

void GraphLowering::releaseDying(const std::vector<ValueId>& ids) {
  for (const ValueId id : ids) {
    if (std::cmp_equal(analysis_.lastUse[id.index], position_)) release(id);
  }
}

bool GraphLowering::isExpendable(const View& view) const {
  const BufferId buffer = underRearrangements(view)->buffer;
  if (!buffer || emitter_.storage.isHeld(buffer)) return false;
  if (!emitter_.device[buffer].isAlwaysLive()) return emitter_.device[buffer].routine == emitter_.storage.routine;

  // A variable's old value is dead if the next thing that happens to the variable is a write.
  if (whole_.carriedInPlace.contains(buffer)) return true;
  const auto variable = whole_.variableOfBuffer.find(buffer);
  if (variable == whole_.variableOfBuffer.end()) return false;
  for (auto walk = whole_.stack.rbegin(); walk != whole_.stack.rend(); ++walk) {
    const GraphLowering& graph = **walk;
    if (const auto accesses = graph.analysis_.accesses.find(variable->second);
        accesses != graph.analysis_.accesses.end()) {
      const auto next = std::ranges::upper_bound(accesses->second, graph.position_);
      if (next != accesses->second.end()) return graph.graph_.ops[*next].kind == OpKind::VariableWrite;
    }
    if (!graph.isInlined_) break;
  }
  return false;
}

void GraphLowering::probe(const Op& op) {
  if (op.kind == OpKind::Sort && analysis_.sortedColumns.at(op.outputs[0]) < graph_[op.inputs[0]].type.shape[1]) return;
  for (const ValueId id : op.outputs) {
    if (!graph_[id].probe || !views_[id.index]) continue;
    // Looking must not decide a layout, nor read tiles that may be at another point of the program.
    const View view = emitter_.storage.current(views_[id.index]);
    bool isInSight = true;
    mapLeaves(view, [&](const View& leaf) {
      isInSight = isInSight && (leaf->kind == Kind::Fill || (leaf->kind == Kind::Blocks &&
                                                             emitter_.device[leaf->buffer].place == emitter_.place()));
      return leaf;
    });
    if (!isInSight || buffersOf(view).empty()) continue;
    const HostView value = emitter_.hostView(view, graph_[id].type.dtype, emitter_.place());
    emitter_.append({.action = Probe{graph_[id].probe, value}, .places = {emitter_.place()}}, "probe");
  }
}

std::string GraphLowering::labelOf(ValueId id) const {
  // An op's expansion often ends in a reshape, which then carries the name.
  for (std::size_t next = position_ + 1; graph_[id].name.empty() && next < graph_.ops.size(); ++next) {
    const Op& op = graph_.ops[next];
    if (!isMovement(op.kind) || op.inputs[0] != id) break;
    id = op.outputs[0];
  }
  return graph_[id].name.empty() ? emitter_.label : graph_[id].name;
}

}  // namespace tilestep::emu
