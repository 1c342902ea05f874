#include "emu/lower/lower.h"

#include <algorithm>
#include <utility>

#include "emu/lower/graph/graph_lowering.h"
#include "ir/base/error.h"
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

void emitSteps(DeviceProgram& device, const Program& program, const RunOptions& options) {
  Emitter emitter(device, !options.timingOnly || options.clocked || hasBranches(program));
  ProgramLowering whole{program, options, emitter};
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

  for (const Variable& variable : program.variables) device.variables.push_back({.declaration = variable});
  for (const auto& [id, view] : whole.variables) {
    if (!view->buffer) continue;
    const Variable& variable = program[id];
    const HostView& onTiles = device.variables[id.index].view.emplace(
        emitter.hostView(view, variable.type.dtype, device[view->buffer].place));
    device.initialValues.push_back({view->buffer, onTiles, {variable.initial}});
  }
}

}  // namespace

DeviceProgram lower(const Program& program, const Target& target, const RunOptions& options) {
  verify(program);
  DeviceProgram device{.target = target,
                       .ioTiles = options.ioTiles,
                       .ipusPerReplica = ipusPerReplica(program),
                       .replicas = program.replicas,
                       .streams = program.streams,
                       .remoteBuffers = program.remoteBuffers};
  checkMachine(device);
  emitSteps(device, program, options);
  joinSteps(device);
  timeSteps(device);
  allocate(device);
  if (options.timingOnly) markControlSteps(device);
  describe(device);
  return device;
}

}  // namespace tilestep::emu
