#include "emu/device/device_program.h"

#include <functional>

namespace tilestep::emu {
namespace {

void addSources(const Transfer& transfer, std::vector<BufferId>& buffers) {
  for (const Source& source : transfer.sources) {
    if (source.buffer) buffers.push_back(source.buffer);
  }
}

}  // namespace

std::map<ProbeId, double> probeCounts(const DeviceProgram& device, StepId root) {
  std::map<ProbeId, double> counts;
  const std::function<void(const Step&, double)> visit = [&](const Step& step, double times) {
    if (const auto* probe = step.as<Probe>()) counts[probe->id] += times;
    if (const auto* set = step.as<ComputeSet>()) {
      for (const Tap& tap : set->taps) counts[tap.probe] += times;
    }
    if (const auto* repeat = step.as<Repeat>()) times *= repeat->trips;
    for (const StepId child : step.children) visit(device[child], times);
  };
  visit(device[root], 1);
  return counts;
}

const std::vector<Transfer>* transfersOf(const Step& step) {
  if (const auto* copy = step.as<LocalCopy>()) return &copy->transfers;
  if (const auto* exchange = step.as<Exchange>()) return &exchange->transfers;
  if (const auto* exchange = step.as<LinkExchange>()) return &exchange->transfers;
  return nullptr;
}

BufferUses buffersOf(const Step& step) {
  BufferUses uses;
  if (const std::vector<Transfer>* transfers = transfersOf(step)) {
    for (const Transfer& transfer : *transfers) {
      addSources(transfer, uses.reads);
      uses.writes.push_back(transfer.target);
    }
  } else if (const auto* set = step.as<ComputeSet>()) {
    for (const VertexOperand& input : set->inputs) uses.reads.push_back(input.buffer);
    uses.writes = set->outputs;
  } else if (const auto* copy = step.as<StreamCopy>()) {
    for (const HostTransfer& transfer : copy->transfers) {
      addSources(transfer.data.transfer, transfer.toDevice() ? uses.writes : uses.reads);
      addSources(transfer.entry.transfer, uses.reads);
    }
  } else if (const auto* branch = step.as<Branch>()) {
    addSources(branch->condition.transfer, uses.reads);
  }
  return uses;
}

}  // namespace tilestep::emu
