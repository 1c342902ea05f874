#include "emu/machine/streaming_memory.h"

#include <algorithm>

namespace tilestep::emu {

bool StreamingMemory::access(Command command, std::uint64_t address, std::span<std::byte> bytes) {
  const auto capacity = static_cast<std::uint64_t>(run_.device.target.remoteMemory.capacityBytes.count());
  if (address > capacity || bytes.size() > capacity - address) return false;
  if (run_.options.timingOnly) return true;
  for (Bytes at{static_cast<std::int64_t>(address)}; !bytes.empty();) {
    const auto extent = std::ranges::upper_bound(extents_, at, {}, &RemoteMap::Extent::end);
    std::int64_t length = std::ssize(bytes);
    if (extent == extents_.end() || at < extent->address) {
      if (extent != extents_.end()) length = std::min(length, (extent->address - at).count());
      if (command == Command::Read) std::fill_n(bytes.begin(), length, std::byte{});
    } else {
      const std::int64_t entryBytes = run_.device.remoteBuffers[extent->buffer.index].type.bytes();
      const std::int64_t entry = (at - extent->address).count() / entryBytes;
      const std::int64_t offset = (at - extent->address).count() % entryBytes;
      length = std::min(length, entryBytes - offset);
      std::byte* const held = bytesOf(*extent, entry, command) + offset;
      if (command == Command::Write) {
        std::copy_n(bytes.begin(), length, held);
      } else {
        std::copy_n(held, length, bytes.begin());
      }
    }
    at += Bytes{length};
    bytes = bytes.subspan(length);
  }
  return true;
}

std::byte* StreamingMemory::bytesOf(const RemoteMap::Extent& extent, std::int64_t entry, Command command) {
  RemoteMemory& remote = run_.hardware.remote;
  if (lastEntry_ != std::pair(&extent, entry)) {
    last_ = remote.read(extent.buffer, extent.replica, entry);
    lastEntry_ = {&extent, entry};
    isWritable_ = false;
  }
  if (command == Command::Write && !std::exchange(isWritable_, true)) {
    last_ = Tensor::fromBytes(last_.type(), last_.bytes());
    remote.write(extent.buffer, extent.replica, entry, last_);
  }
  return last_.data();
}

}  // namespace tilestep::emu
