#pragma once

#include "emu/machine/payload.h"

namespace tilestep::emu {

/// Runs each tile's vertex on that tile's bytes. With a `roundingSeed`, float16 results round stochastically.
/// Returns the values at the set's taps.
///
/// `multicasts` are those of the exchange just before. Each tile hears its part first, so that its vertex finds the
/// bytes in the host's cache.
std::vector<Tensor> runVertices(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
                                std::vector<Multicast> multicasts, std::optional<std::uint64_t> roundingSeed,
                                ThreadTeam& team);

}  // namespace tilestep::emu
