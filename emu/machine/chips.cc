#include "emu/machine/chips.h"

namespace tilestep::emu {

void SteppedChips::exchange(Order& order) {
  const Step& step = *order.step;
  const Exchange& exchange = *step.as<Exchange>();
  order.passBarrier(run_.now() + exchange.barrier);
  order.endPart(run_.now() + step.cycles);
  if (!run_.carriesData(step)) return;

  const Windows windows = run_.memoryOf(order.replicas[0]);
  std::int64_t firstMessage = 0;
  std::function<bool(std::int64_t)> drops;
  if (const auto& dropsMessage = run_.hardware.faults.dropsMessage) {
    drops = [&](std::int64_t message) { return dropsMessage(step, firstMessage + message); };
  }
  for (const Transfer& transfer : exchange.transfers) {
    if (run_.carriesData(transfer)) deliver(run_.device, transfer, windows, run_.team, drops);
    firstMessage += std::ssize(transfer.plan->messages);
  }
}

}  // namespace tilestep::emu
