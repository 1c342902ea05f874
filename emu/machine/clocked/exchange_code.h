#pragma once

#include <vector>

#include "emu/machine/clocked/buses.h"
#include "emu/machine/clocked/port.h"
#include "emu/machine/run.h"

namespace tilestep::emu {

/// What the two ports of each of a chip's tiles do in one step.
struct ExchangeCode {
  explicit ExchangeCode(std::int64_t tiles) : sends(tiles), receives(tiles) {}

  std::vector<std::vector<PortInstruction>> sends;
  std::vector<std::vector<PortInstruction>> receives;
};

/// Of an on-chip exchange.
ExchangeCode exchangeCodeOf(Run& run, const Step& step, std::int64_t replica, const Buses& buses);
/// Of one IPU of a replica in a link exchange.
ExchangeCode linkCodeOf(const Run& run, const Step& step, std::int64_t ipu);
/// The first tile sends a word, and all hear it.
ExchangeCode announcementCode(const Target& target, const Buses& buses);

/// Throws unless all that the step's vertices or messages touch lies within buffers that their tiles have.
void checkBounds(const DeviceProgram& device, const Step& step);

}  // namespace tilestep::emu
