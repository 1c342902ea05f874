#include "ir/passes/memory/activations.h"

#include <algorithm>
#include <set>

#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"
#include "ir/passes/memory/weight_views.h"

namespace tilestep::passes {
namespace {

/// The ops before which a value is loaded.
std::set<const Op*> loadersOf(const Dataflow& flow, ValueId value, std::int64_t residence) {
  const Op& producer = *flow.producerOf(value);
  std::set<const Op*> loaders;
  std::int64_t lastUse = periodOf(producer);
  for (const Op* user : flow.consumersOf(value)) {
    if (stageOf(*user) != stageOf(producer)) continue;
    if (periodOf(*user) - lastUse > residence) loaders.insert(user);
    lastUse = periodOf(*user);
  }
  return loaders;
}

}  // namespace

std::map<ValueId, Whereabouts> offChipActivations(const Program& program, const Graph& microBatch,
                                                  const Locator& locator) {
  std::map<ValueId, Whereabouts> offChip;
  std::set<ValueId> given;  // Inputs, weights and constants, and views of them.
  const auto isGiven = [&](ValueId id) { return !id || given.contains(id); };
  for (const Op& op : microBatch.ops) {
    const bool arrives = isSource(op) || isTransfer(op.kind);
    const auto isView = [&] { return op.kind == OpKind::Copy || onlyMoves(program, microBatch, op); };
    for (const ValueId output : op.outputs) {
      const ValueInfo& value = microBatch[output];
      const Whereabouts where = locator.ofActivation(value, op);
      if (arrives || (where.isOffChip && std::ranges::all_of(op.inputs, isGiven) && isView())) {
        given.insert(output);
      } else if (where.isOffChip && op.context.phase != Phase::Update && value.type != TensorType{DType::UInt32, {2}} &&
                 value.type.elements() > 0) {  // That type is a seed's.
        offChip[output] = where;
      }
    }
  }
  return offChip;
}

std::map<RemoteBufferId, Whereabouts> offloadActivations(Program& program, GraphId microBatch, const Locator& locator,
                                                         std::int64_t residence) {
  struct Offloaded {
    RemoteBufferId buffer;
    std::set<const Op*> loaders;
    Value loaded;
  };
  const std::map<ValueId, Whereabouts> offChip = offChipActivations(program, program[microBatch], locator);
  Rebuild rebuild(program, microBatch);
  Builder& builder = rebuild.builder;
  std::map<RemoteBufferId, Whereabouts> buffers;
  std::map<ValueId, Offloaded> offloaded;
  const auto enter = [&](const Op& beside, std::string type, RemoteBufferId buffer) {
    builder.context = contextBeside(beside.context, std::move(type), program[buffer].name);
    builder.context.tileSet = buffers.at(buffer).loadTileSet;
    return builder.scalar(DType::Int32, 0);
  };

  for (const Op& op : rebuild.old.ops) {
    Values inputs = rebuild.values.of(op.inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto found = offloaded.find(op.inputs[i]);
      if (found == offloaded.end() || stageOf(op) != stageOf(*rebuild.flow.producerOf(op.inputs[i]))) continue;
      auto& [buffer, loaders, loaded] = found->second;
      if (loaders.erase(&op) > 0) loaded = builder.load(buffer, enter(op, "RemoteLoad", buffer));
      if (loaded) inputs[i] = loaded;
    }
    rebuild.keep(op, inputs);
    for (const ValueId output : op.outputs) {
      if (!offChip.contains(output)) continue;
      std::set<const Op*> loaders = loadersOf(rebuild.flow, output, residence);
      if (loaders.empty()) continue;
      const ValueInfo& value = rebuild.old[output];
      const RemoteBufferId buffer =
          program.add(RemoteBuffer{value.name.empty() ? describe(op) : value.name, value.type});
      buffers[buffer] = offChip.at(output);
      builder.store(buffer, enter(op, "RemoteStore", buffer), rebuild.values[output]);
      offloaded[output] = {buffer, std::move(loaders)};
    }
  }
  return buffers;
}

}  // namespace tilestep::passes
