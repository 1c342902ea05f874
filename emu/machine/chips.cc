#include "emu/machine/chips.h"

namespace tilestep::emu {

void SteppedChips::exchange(Order& order) {
  const Step& step = *order.step;
  const Exchange& exchange = *step.as<Exchange>();
  order.passBarrier(run_.now() + exchange.barrier);
  order.endPart(run_.now() + step.cycles);
  run_.backlogs[run_.ipuOf(order.replicas[0], step.places[0].ipu)].add(step);
}

}  // namespace tilestep::emu
