#pragma once

// The bytes of each kind of step. The modules decide when these happen.

#include "emu/machine/hardware.h"
#include "ir/base/thread_team.h"

namespace tilestep::emu {

/// The memory of one replica's tile groups.
using Windows = std::function<SramWindow(Place)>;

/// Copies each message from its sender to all its listeners, but for those that `drops` picks by their number.
void deliver(const DeviceProgram& device, const Transfer& transfer, const Windows& from, const Windows& to,
             ThreadTeam& team, const std::function<bool(std::int64_t)>& drops = {});

Tensor copyToHost(const DeviceProgram& device, const HostView& view, const Windows& windows);
void copyFromHost(const DeviceProgram& device, const HostView& view, const Tensor& value, const Windows& windows);

/// Runs each tile's vertex on that tile's bytes. With a `roundingSeed`, float16 results round stochastically.
/// Returns the values at the set's taps.
std::vector<Tensor> runVertices(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
                                std::optional<std::uint64_t> roundingSeed, ThreadTeam& team);

}  // namespace tilestep::emu
