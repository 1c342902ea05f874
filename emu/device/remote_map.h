#pragma once

#include <optional>
#include <vector>

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// Where remote buffers lie in the system's streaming memories. A buffer belongs to the IPU that first uses it, and
/// each replica has its own.
class RemoteMap {
 public:
  struct Extent {
    RemoteBufferId buffer;
    std::int64_t replica = 0;
    std::int64_t memory = 0;
    Bytes address;  ///< Of the first entry. The others follow without gaps.
    Bytes end;
  };

  explicit RemoteMap(const DeviceProgram& device);

  /// The buffer must be one that a step uses.
  const Extent& of(RemoteBufferId buffer, std::int64_t replica) const;

  /// Throws OutOfMemory if a memory holds more than it can.
  static void checkFits(const DeviceProgram& device);

  /// Those that a step uses.
  static std::vector<traces::OffChipBuffer> buffersOf(const DeviceProgram& device);

  /// By memory, in order of their addresses.
  const std::vector<std::vector<Extent>>& memories() const { return memories_; }

 private:
  std::vector<std::vector<Extent>> memories_;
  std::vector<std::vector<Extent>> byReplica_;  ///< And then by buffer.
};

}  // namespace tilestep::emu
