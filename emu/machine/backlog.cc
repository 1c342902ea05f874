#include "emu/machine/backlog.h"

#include <utility>

#include "emu/machine/compute_sets.h"
#include "emu/machine/run.h"
#include "ir/numerics/scalar_functions.h"

namespace tilestep::emu {

void Backlog::add(const Step& step) {
  if (!run_.carriesData(step)) return;
  steps_.push_back(&step);
  // More would gain little, and make the progress that is shown run ahead.
  constexpr std::size_t mostWaiting = 32;
  if (steps_.size() == mostWaiting || run_.ipus() == 1 || run_.hooks.observe || run_.options.clocked) work();
}

const SramWindow& Backlog::settle() {
  work();
  finishMulticasts();
  return run_.hardware.sram(ipu_);
}

void Backlog::work() {
  for (const Step* const step : std::exchange(steps_, {})) {
    if (step->is<ComputeSet>()) {
      compute(*step);
    } else {
      move(*step);
    }
  }
}

void Backlog::finishMulticasts() {
  for (const Multicast& multicast : std::exchange(multicasts_, {})) multicast.reachAll(run_.team);
}

void Backlog::move(const Step& step) {
  finishMulticasts();
  std::int64_t firstMessage = 0;
  std::function<bool(std::int64_t)> drops;
  if (const auto& dropsMessage = run_.hardware.faults.dropsMessage; dropsMessage && step.is<Exchange>()) {
    drops = [&](std::int64_t message) { return dropsMessage(step, firstMessage + message); };
  }
  for (const Transfer& transfer : *transfersOf(step)) {
    if (run_.carriesData(transfer)) {
      const std::optional<Multicast> rest = deliver(run_.device, transfer, run_.hardware, ipu_, run_.team, drops);
      if (rest) multicasts_.push_back(*rest);
    }
    firstMessage += std::ssize(transfer.plan->messages);
  }
}

void Backlog::compute(const Step& step) {
  const DeviceProgram& device = run_.device;
  const std::int64_t replica = ipu_ / device.ipusPerReplica;
  const Place place = step.places[0];
  std::optional<std::uint64_t> seed;
  if (run_.options.stochasticRounding) {
    // Replicas draw alike, so that their weights stay identical.
    const std::uint64_t count = run_.hardware.computeSetsRun[run_.groupOf(replica, place)]++,
                        key = run_.options.seed + groupIndex(place) * 0x100000001U;
    seed = std::uint64_t{scalar::randomBits(2 * count, key >> 32U, key)} << 32U |
           scalar::randomBits(2 * count + 1, key >> 32U, key);
  }
  const ComputeSet& set = *step.as<ComputeSet>();
  const SramWindow& sram = run_.hardware.sram(ipu_);
  std::vector<Tensor> tapped;
  try {
    tapped = runVertices(device, set, sram, std::exchange(multicasts_, {}), seed, run_.team);
  } catch (const Error& error) {
    const traces::Operation& op = device.description.operations[step.operation];
    throw Error("{}: {}", describe(Origin{op.type, op.name, op.scope, op.file, op.line}), error.what());
  }
  for (std::size_t i = 0; run_.hooks.observe && i < tapped.size(); ++i) {
    run_.hooks.observe(set.taps[i].probe, replica, tapped[i]);
  }
  if (run_.hardware.faults.afterCompute) run_.hardware.faults.afterCompute(step, ipu_, sram);
}

}  // namespace tilestep::emu
