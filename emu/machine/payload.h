#pragma once

// The bytes of each kind of transfer. The modules decide when these happen.

#include <cstring>
#include <optional>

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

  /// Of a Message or a HostPlan::Copy.
  std::byte* source(const auto& message, std::int64_t listener) const {
    return sources_[message.source].at(message.sender == Message::self ? listener : message.sender,
                                       Bytes{message.sourceOffset});
  }
  std::byte* box(std::int64_t listener) const { return target_.at(listener, 0_bytes); }

 private:
  std::vector<SramWindow> sources_;
  SramWindow target_;
};

/// The last part of a multicast: from the first listener to each box, to all the others.
struct Multicast {
  std::shared_ptr<const HostPlan> plan;
  BufferId target;
  SramWindow boxes;

  void reach(std::int64_t tile) const {
    const auto [original, bytes] = plan->images[tile];
    std::memcpy(boxes.at(tile, 0_bytes), boxes.at(original, 0_bytes), bytes);
  }
  void reachAll(ThreadTeam& team) const;
};

/// Copies each message of a transfer within an IPU from its sender to its listeners, but for those that `drops` picks
/// by their number. What is left of a multicast is the caller's to finish.
[[nodiscard]] std::optional<Multicast> deliver(const DeviceProgram& device, const Transfer& transfer,
                                               Hardware& hardware, std::int64_t ipu, ThreadTeam& team,
                                               const std::function<bool(std::int64_t)>& drops = {});

/// The messages of a consignment, one after another, as they leave their tiles.
Tensor pack(const DeviceProgram& device, const Consignment& consignment, const Windows& sender);
/// Gives them to their listeners.
void unpack(const DeviceProgram& device, const Consignment& consignment, const Tensor& packed, const Windows& receiver);
/// Writes the part of a transfer over links that no tile sends, which its listeners hold in their code.
void deliverFills(const DeviceProgram& device, const Transfer& transfer, const Windows& receiver);

Tensor copyToHost(const DeviceProgram& device, const HostView& view, const Windows& windows);
void copyFromHost(const DeviceProgram& device, const HostView& view, const Tensor& value, const Windows& windows);

}  // namespace tilestep::emu
