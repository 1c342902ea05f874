// The part of GraphLowering that handles variables, copies between places, and host transfers.

#include <algorithm>
#include <utility>

#include "emu/lower/graph/graph_lowering.h"

namespace tilestep::emu {

const View& GraphLowering::variableOf(const Op& op) {
  View& view = whole_.variables[op.variable()];
  if (!view) {
    const Variable& variable = whole_.program[op.variable()];
    view = emitter_.storage.addUnlaid(variable.name, traces::BufferKind::Variable, emitter_.place(),
                                      variable.type.shape, bytesOf(variable.type.dtype));
    whole_.variableOfBuffer[view->buffer] = op.variable();
  }
  return view;
}

void GraphLowering::writeVariable(const Op& op) {
  const View variable = variableOf(op);
  const View value = views_[op.inputs[0].index];
  releaseDying(op.inputs);
  if (emitter_.holds(variable, value)) return;
  preserveReadersOf(op.variable());
  emitter_.assign({{variable, value}}, "write");
}

void GraphLowering::preserveReadersOf(VariableId variable) {
  const auto found = whole_.variables.find(variable);
  if (found == whole_.variables.end() || !emitter_.storage.isHeld(found->second->buffer)) return;
  const BufferId buffer = found->second->buffer;
  for (GraphLowering* walk : whole_.stack) {
    for (const std::int64_t index : range(std::ssize(walk->views_))) {
      const View view = walk->views_[index];
      if (!view || std::ranges::count(buffersOf(view), buffer) == 0) continue;
      emitter_.label = whole_.program[variable].name + " (old value)";
      walk->bind({index}, emitter_.copyOf(view, emitter_.device[buffer].place, "keep the old value"));
    }
  }
}

bool GraphLowering::joinsBatch(const Op& op) const {
  if (batch_.first == nullptr) return false;
  if (isMovement(op.kind) || op.kind == OpKind::Constant || op.kind == OpKind::VariableRead) return true;
  const bool isAlike = op.kind == OpKind::Copy
                           ? batch_.first->kind == OpKind::Copy
                           : isTransfer(op.kind) && isTransfer(batch_.first->kind) && op.attributes.flag("merged");
  return isAlike && std::ranges::none_of(viewsOf(op.inputs), [&](const View& view) {
           return std::ranges::any_of(buffersOf(view),
                                      [&](BufferId buffer) { return batch_.written.contains(buffer); });
         });
}

void GraphLowering::addCopy(const Op& op) {
  const View source = views_[op.inputs[0].index];
  // Constants are made wherever they are used, so they need no copy either.
  const auto isThere = [&](BufferId buffer) { return emitter_.storage.placeOf(buffer) == emitter_.place(); };
  if (std::ranges::all_of(buffersOf(source), isThere)) {
    bind(op.outputs[0], source);
    return;
  }
  const View copy = emitter_.storage.addUnlaid(emitter_.label, traces::BufferKind::Activation, emitter_.place(),
                                               source->shape, source->elementBytes);
  if (batch_.first == nullptr) batch_.first = &op;
  // A routine's parameter has no place yet if its first argument is a constant, as in the fill of a pipeline.
  const bool crossesLinks = std::ranges::any_of(buffersOf(source), [&](BufferId buffer) {
    const std::optional<Place> from = emitter_.storage.placeOf(buffer);
    return from ? from->ipu != emitter_.place().ipu : emitter_.device.ipusPerReplica > 1;
  });
  (crossesLinks ? batch_.linkCopies : batch_.handOvers).add(op, graph_[op.outputs[0]].type.bytes(), {copy, source});
  batch_.written.insert(copy->buffer);
  bind(op.outputs[0], copy);
}

void GraphLowering::addTransfer(const Op& op) {
  OpenTransfer open{
      .transfer = {.kind = op.kind, .printFormat = op.kind == OpKind::Print ? op.attributes : Attributes{}}};
  HostTransfer& transfer = open.transfer;
  if (op.kind == OpKind::HostLoad || op.kind == OpKind::HostStore) transfer.stream = op.stream();
  if (op.kind == OpKind::RemoteLoad || op.kind == OpKind::RemoteStore) {
    transfer.remoteBuffer = op.remoteBuffer();
    transfer.entry.type = graph_[op.inputs[0]].type;
    const View& entry = views_[op.inputs[0].index];
    open.entry = entry->kind == ViewNode::Kind::Fill ? entry : emitter_.readable(entry);
  }
  const ValueId value = transfer.toDevice() ? op.outputs[0] : op.inputs.back();
  const TensorType& type = transfer.data.type = graph_[value].type;
  if (transfer.toDevice()) {
    open.data = emitter_.storage.addUnlaid(emitter_.label, traces::BufferKind::Activation, emitter_.place(), type.shape,
                                           bytesOf(type.dtype));
    batch_.written.insert(open.data->buffer);
    bind(value, open.data);
  } else {
    if (!graph_[value].name.empty()) emitter_.label = graph_[value].name;
    open.data = emitter_.readable(views_[value.index]);
  }
  if (batch_.first == nullptr) batch_.first = &op;
  batch_.transfers[op.context.place()].add(op, graph_[value].type.bytes(), std::move(open));
}

/// Code is loaded as a tensor would be, with the same room on every tile.
void GraphLowering::loadCode(const Op& op) {
  const std::string& graph = op.attributes.text("graph");
  const auto known = whole_.codeBytes.find(graph);
  const std::int64_t each =
      std::max(known == whole_.codeBytes.end() ? 0_bytes : known->second, Buffer::alignment).count();
  const TileRange tiles = emitter_.device.tilesOf(TileSet::Compute);
  const TensorType type{DType::UInt8, {tiles.count * each}};
  auto& [view, remote] = whole_.loadedCode[graph];
  if (!view) {
    const std::string name = "code of " + graph;
    view =
        emitter_.storage.addBlocks(name, {emitter_.place().ipu}, Layout::rowMajor(type.shape, {each}, tiles.first), 1);
    emitter_.device[view->buffer].kind = traces::BufferKind::VertexCode;
    remote = {std::ssize(emitter_.device.remoteBuffers)};
    emitter_.device.remoteBuffers.push_back({name, type});
  }
  const TensorType index{DType::Int32, {}};
  emitter_.streamCopy({{{.kind = OpKind::RemoteLoad, .remoteBuffer = remote, .data = {type}, .entry = {index}},
                        view,
                        constantView(Tensor::zeros(index), {})}});
}

void GraphLowering::flushBatch() {
  Batch batch = std::exchange(batch_, {});
  for (Merged<Assignment>* const copies : {&batch.handOvers, &batch.linkCopies}) {
    if (copies->items.empty()) continue;
    copies->begin(emitter_);
    emitter_.assign(std::move(copies->items), "");
  }
  for (auto& [place, transfers] : batch.transfers) {
    transfers.begin(emitter_);
    emitter_.streamCopy(std::move(transfers.items));
  }
}

}  // namespace tilestep::emu
