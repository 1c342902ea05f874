#include "emu/device/remote_map.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

constexpr Bytes pageBytes = 4_KiB;

/// By buffer, the IPU of a replica; -1 for one that is not used.
Ints homesOf(const DeviceProgram& device) {
  Ints homes(device.remoteBuffers.size(), -1);
  for (const StepId id : device.order) {
    const auto* const copy = device[id].as<StreamCopy>();
    if (copy == nullptr) continue;
    for (const HostTransfer& transfer : copy->transfers) {
      if (!transfer.remoteBuffer || homes[transfer.remoteBuffer.index] >= 0) continue;
      homes[transfer.remoteBuffer.index] = device[id].places[0].ipu;
    }
  }
  return homes;
}

/// A buffer that no memory could hold is counted as this much, so that sums do not overflow.
Bytes bytesOf(const RemoteBuffer& buffer) {
  constexpr double most = 2e15;
  const double bytes = static_cast<double>(buffer.entries) * static_cast<double>(buffer.type.bytes());
  return Bytes{static_cast<std::int64_t>(std::min(bytes, most))};
}

}  // namespace

RemoteMap::RemoteMap(const DeviceProgram& device) {
  if (device.remoteBuffers.empty()) return;
  const Ints homes = homesOf(device);
  const std::int64_t sharers = device.target.remoteMemory.ipus;
  memories_.resize(ceilDiv(device.replicas * device.ipusPerReplica, sharers));
  for (const std::int64_t replica : range(device.replicas)) {
    std::vector<Extent>& own = byReplica_.emplace_back(homes.size());
    for (RemoteBufferId buffer{0}; buffer.index < std::ssize(homes); ++buffer.index) {
      if (homes[buffer.index] < 0) continue;
      const std::int64_t memory = (replica * device.ipusPerReplica + homes[buffer.index]) / sharers;
      std::vector<Extent>& held = memories_[memory];
      const Bytes address = held.empty() ? 0_bytes : roundUp(held.back().end, pageBytes);
      own[buffer.index] = {buffer, replica, memory, address, address + bytesOf(device.remoteBuffers[buffer.index])};
      held.push_back(own[buffer.index]);
    }
  }
}

void RemoteMap::checkFits(const DeviceProgram& device) {
  const Target::RemoteMemory& memory = device.target.remoteMemory;
  const RemoteMap map(device);
  for (const std::vector<Extent>& held : map.memories()) {
    if (held.empty() || held.back().end <= memory.capacityBytes) continue;
    const Extent largest = std::ranges::max(held, {}, [](const Extent& each) { return each.end - each.address; });
    throw OutOfMemory(
        "the remote buffers do not fit: streaming memory {} has {} bytes for {} IPUs, but needs {}. The largest is "
        "'{}', with {} bytes. Use fewer entries, shard them over replicas, or raise remote_memory.capacity_bytes",
        largest.memory, memory.capacityBytes, memory.ipus, held.back().end,
        device.remoteBuffers[largest.buffer.index].name, largest.end - largest.address);
  }
}

std::vector<traces::OffChipBuffer> RemoteMap::buffersOf(const DeviceProgram& device) {
  std::vector<traces::OffChipBuffer> used;
  for (std::size_t index = 0; const std::int64_t ipu : homesOf(device)) {
    const RemoteBuffer& buffer = device.remoteBuffers[index++];
    if (ipu >= 0) used.push_back({buffer.name, ipu, bytesOf(buffer).count()});
  }
  return used;
}

const RemoteMap::Extent& RemoteMap::of(RemoteBufferId buffer, std::int64_t replica) const {
  return byReplica_[replica][buffer.index];
}

}  // namespace tilestep::emu
