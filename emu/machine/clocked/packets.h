#pragma once

// How the clocked mode cuts transfers into packets. Lowering only counts them.

#include <vector>

#include "emu/machine/channel.h"

namespace tilestep::emu {

/// What one tile sends or hears of a stream copy's transfer.
std::vector<PacketSize> tilePacketsOf(const Target& target, const HostTransfer& transfer, std::int64_t tile);

/// What the host link or streaming memory carries for a transfer.
std::vector<PacketSize> channelPacketsOf(const Target& target, const HostTransfer& transfer);

/// What the IPU links carry for a consignment.
std::vector<PacketSize> linkPacketsOf(const DeviceProgram& device, const Consignment& consignment);

}  // namespace tilestep::emu
