#include "emu/lower/lower.h"

#include <algorithm>
#include <utility>

#include "emu/lower/collectives/algorithms.h"
#include "emu/lower/exchange/schedule.h"
#include "emu/lower/graph/graph_lowering.h"
#include "ir/base/error.h"
#include "ir/core/engine.h"
#include "ir/core/verifier.h"

namespace tilestep::emu {
namespace {

void checkMachine(const DeviceProgram& device) {
  if (device.ioTiles < 0 || device.ioTiles >= device.target.tile.count) {
    throw Error("{} IO tiles would leave none of an IPU's {} tiles to compute on", device.ioTiles,
                device.target.tile.count);
  }
  if (device.ipusPerReplica > maxIpusPerReplica || device.replicas > maxIpus / device.ipusPerReplica) {
    throw Error("{} replicas of {} IPUs are too many: the limits are {} IPUs to a replica and {} in all",
                device.replicas, device.ipusPerReplica, maxIpusPerReplica, maxIpus);
  }
}

bool hasBranches(const Program& program) {
  return std::ranges::any_of(calleesFirst(program), [&](GraphId id) {
    return std::ranges::count(program[id].ops, OpKind::If, &Op::kind) > 0;
  });
}

/// What stays the same from one attempt to fit a program to the next, and what each learns from the last.
struct Planning {
  std::map<GraphId, GraphAnalysis> analyses;
  TransferPlanner transfers;
  PlanSearch search;
  Rooms rooms;
  std::map<std::string, Bytes> codeBytes;
};

void emitSteps(DeviceProgram& device, const Program& program, const RunOptions& options, Planning& planning) {
  Emitter emitter(device, planning.transfers);
  emitter.storage.prefersEvenLayouts = planning.rooms.needsEvenLayouts();
  KernelLowering kernels(emitter, planning.search, planning.rooms);
  ProgramLowering whole{program, options, emitter, kernels, planning.analyses, planning.codeBytes};
  // The main program comes first, so that it is the one that chooses the variables' layouts.
  std::vector<std::pair<std::string, GraphId>> entries(program.entries.begin(), program.entries.end());
  std::ranges::stable_partition(entries, [](const auto& entry) { return entry.first == "main"; });
  for (const auto& entry : entries) {
    device.entries[entry.first] = emitter.sequence(entry.first, [&](StepId body) {
      emitter.storage.routine = body;
      GraphLowering::lower(whole, entry.second, {});
    });
  }
  emitter.finish();

  for (Variable variable : program.variables) {
    // Shards are copies, which a run without payloads has no use for.
    if (options.timingOnly && variable.location.shards) variable.initial = Tensor::zeros({variable.type.dtype, {}});
    device.variables.push_back({.declaration = std::move(variable)});
  }
  for (const auto& [id, view] : whole.variables) {
    if (!view->buffer) continue;
    const Variable& variable = device.variables[id.index].declaration;
    const HostView& onTiles = device.variables[id.index].view.emplace(
        emitter.hostView(view, variable.type.dtype, device[view->buffer].place));
    InitialValue& initial = device.initialValues.emplace_back(InitialValue{view->buffer, onTiles});
    for (const std::int64_t replica : range(variable.location.shards ? program.replicas : 1)) {
      initial.byReplica.push_back(initialOn(variable, replica));
    }
  }
}

DeviceProgram attempt(const Program& program, const Target& target, const RunOptions& options, Planning& planning) {
  DeviceProgram device{.target = target,
                       .ioTiles = options.ioTiles,
                       .ipusPerReplica = ipusPerReplica(program),
                       .replicas = program.replicas,
                       .sharesCode = options.outlining,
                       .leastSharedWorth = options.outlineThreshold.value_or(0),
                       .streams = program.streams,
                       .remoteBuffers = program.remoteBuffers};
  checkMachine(device);
  device.topology = Topology(target, device.replicas * device.ipusPerReplica);
  emitSteps(device, program, options, planning);
  joinSteps(device);
  allocate(device);
  return device;
}

/// The first attempt that fits, or else the one that comes nearest.
DeviceProgram fit(const Program& program, const Target& target, const RunOptions& options) {
  const bool keepsMessages = !options.timingOnly || ticks(options) || hasBranches(program);
  Planning planning{analyse(program), {target, keepsMessages}, PlanSearch(target)};
  std::optional<DeviceProgram> nearest;
  // Ever smaller plans have ever more code, so once three attempts running have gained nothing, later ones will not.
  for (int setbacks = 0; setbacks < 3;) {
    DeviceProgram device = attempt(program, target, options, planning);
    // The room for code that is loaded is known only once that code has been counted.
    bool hasGrown = false;
    for (const auto& [graph, bytes] : device.loadedCode) {
      if (bytes <= planning.codeBytes[graph]) continue;
      planning.codeBytes[graph] = bytes;
      hasGrown = true;
    }
    if (hasGrown) continue;
    const Bytes needed = fullestTileOf(device).bytes;
    if (needed <= target.tile.memoryBytes) return device;
    const bool mayImprove = planning.rooms.tighten(device);
    setbacks = !nearest || needed < fullestTileOf(*nearest).bytes ? 0 : setbacks + 1;
    if (setbacks == 0) nearest = std::move(device);
    if (!mayImprove) break;
  }
  return std::move(nearest).value();
}

}  // namespace

void checkChoices(const Target& target) {
  scheduleNamed(target.exchange.schedule);
  algorithmsNamed(target.collective.algorithm);
}

DeviceProgram lower(const Program& program, const Target& target, const RunOptions& options) {
  checkChoices(target);
  verify(program);
  DeviceProgram device = fit(program, target, options);
  timeSteps(device);
  if (options.timingOnly) markControlSteps(device);
  describe(device);
  return device;
}

}  // namespace tilestep::emu
