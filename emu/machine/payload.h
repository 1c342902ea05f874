#pragma once

// The bytes of each kind of step. The modules decide when these happen.

#include "emu/device/consignments.h"
#include "emu/machine/hardware.h"
#include "ir/base/thread_team.h"

namespace tilestep::emu {

/// The memory of one replica's tile groups.
using Windows = std::function<SramWindow(Place)>;

/// Where the bytes of a transfer lie in the host's memory.
class TransferAddresses {
 public:
  /// Its sources are in `from`, and its target, if it has one, in `to`.
  TransferAddresses(const DeviceProgram& device, const Transfer& transfer, const Windows& from, const Windows& to);

  std::byte* source(const Message& message, std::int64_t listener) const {
    return sources_[message.source].at(message.sender == Message::self ? listener : message.sender,
                                       Bytes{message.sourceOffset});
  }
  std::byte* box(std::int64_t listener) const { return target_.at(listener, 0_bytes); }

 private:
  std::vector<SramWindow> sources_;
  SramWindow target_;
};

/// Copies each message from its sender to all its listeners, but for those that `drops` picks by their number.
void deliver(const DeviceProgram& device, const Transfer& transfer, const Windows& windows, ThreadTeam& team,
             const std::function<bool(std::int64_t)>& drops = {});

/// The messages of a consignment, one after another, as they leave their tiles.
Tensor pack(const DeviceProgram& device, const Consignment& consignment, const Windows& sender);
/// Gives them to their listeners.
void unpack(const DeviceProgram& device, const Consignment& consignment, const Tensor& packed, const Windows& receiver);
/// Writes the part of a transfer over links that no tile sends, which its listeners hold in their code.
void deliverFills(const DeviceProgram& device, const Transfer& transfer, const Windows& receiver);

Tensor copyToHost(const DeviceProgram& device, const HostView& view, const Windows& windows);
void copyFromHost(const DeviceProgram& device, const HostView& view, const Tensor& value, const Windows& windows);

/// Runs each tile's vertex on that tile's bytes. With a `roundingSeed`, float16 results round stochastically.
/// Returns the values at the set's taps.
std::vector<Tensor> runVertices(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
                                std::optional<std::uint64_t> roundingSeed, ThreadTeam& team);

}  // namespace tilestep::emu
