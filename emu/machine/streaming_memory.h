#pragma once

#include <span>
#include <utility>

#include "emu/device/remote_map.h"
#include "emu/machine/channel.h"

namespace tilestep::emu {

/// The contents of one streaming memory, by address. They outlast the run, as entries of remote buffers.
class StreamingMemory final : public AddressSpace {
 public:
  StreamingMemory(const Run& run, std::span<const RemoteMap::Extent> extents) : run_(run), extents_(extents) {}

  /// Between and beyond the buffers it reads zeros and takes any write, so that a module may move whole lines.
  bool access(Command command, std::uint64_t address, std::span<std::byte> bytes) override;

 private:
  /// The bytes of an entry, which stay valid until another is asked for.
  std::byte* bytesOf(const RemoteMap::Extent& extent, std::int64_t entry, Command command);

  const Run& run_;
  std::span<const RemoteMap::Extent> extents_;
  // An entry often comes a packet or a line at a time, so the last is kept at hand.
  std::pair<const RemoteMap::Extent*, std::int64_t> lastEntry_{};
  Tensor last_;
  bool isWritable_ = false;  ///< The host holds no reference to its bytes.
};

}  // namespace tilestep::emu
