#include "emu/machine/chips.h"

namespace tilestep::emu {

void SteppedChips::exchange(Order& order) {
  const Step& step = *order.step;
  const Exchange& exchange = *step.as<Exchange>();
  order.passBarrier(run_.now() + exchange.barrier);
  order.endPart(run_.now() + step.cycles);
  if (!run_.carriesData(step)) return;

  const std::int64_t replica = order.replicas[0];
  std::int64_t firstMessage = 0;
  std::function<bool(std::int64_t)> drops;
  if (const auto& dropsMessage = run_.hardware.faults.dropsMessage) {
    drops = [&](std::int64_t message) { return dropsMessage(step, firstMessage + message); };
  }
  for (const Transfer& transfer : exchange.transfers) {
    const Place place = run_.device[transfer.target].place;
    if (run_.carriesData(transfer)) {
      const auto rest = deliver(run_.device, transfer, run_.hardware, run_.ipuOf(replica, place.ipu), run_.team, drops);
      if (rest) run_.multicasts[run_.groupOf(replica, place)].push_back(*rest);
    }
    firstMessage += std::ssize(transfer.plan->messages);
  }
}

}  // namespace tilestep::emu
