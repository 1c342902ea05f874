// Finds the little that a timing-only run must compute: what its branches depend on.

#include <algorithm>
#include <utility>

#include "emu/lower/lower.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

/// The buffers that a step reads in order to write `target`.
std::vector<BufferId> readsBehind(const Step& step, BufferId target) {
  const std::vector<Transfer>* const transfers = transfersOf(step);
  if (transfers == nullptr) return buffersOf(step).reads;
  LocalCopy writing;
  std::ranges::copy_if(*transfers, std::back_inserter(writing.transfers),
                       [&](const Transfer& transfer) { return transfer.target == target; });
  return buffersOf({.action = std::move(writing)}).reads;
}

}  // namespace

void markControlSteps(DeviceProgram& device) {
  std::map<BufferId, std::vector<Step*>> writers;
  for (Step& step : device.steps) {
    for (const BufferId buffer : buffersOf(step).writes) writers[buffer].push_back(&step);
  }
  for (const Step& branch : device.steps) {
    if (!branch.is<Branch>()) continue;
    std::vector<BufferId> pending = buffersOf(branch).reads;
    while (!pending.empty()) {
      const BufferId buffer = pending.back();
      pending.pop_back();
      if (std::exchange(device[buffer].steersControl, true)) continue;
      for (Step* const step : writers[buffer]) {
        if (step->is<StreamCopy>()) {
          throw Error(
              "'{}' depends on '{}', which comes from the host; a timing-only run has no data, so run with values",
              branch.name, device[buffer].name);
        }
        step->steersControl = true;
        std::ranges::copy(readsBehind(*step, buffer), std::back_inserter(pending));
      }
    }
  }
}

}  // namespace tilestep::emu
