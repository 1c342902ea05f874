#include "ir/core/engine.h"

#include <algorithm>
#include <cstdio>

#include "ir/base/error.h"
#include "ir/core/print_format.h"

namespace tilestep {

void printValue(const RunHooks& hooks, const Attributes& format, const Tensor& value) {
  const std::string line = printed(format, value);
  if (hooks.print) {
    hooks.print(line);
  } else {
    std::fputs(line.c_str(), stderr);
  }
}

void checkHostValue(const std::string& what, const TensorType& expected, const Tensor& given) {
  if (given.type() != expected) throw Error("'{}' is {}, but was given {}", what, expected, given.type());
}

Tensor partHeld(const Variable& variable, const Tensor& whole, std::int64_t replica) {
  if (!variable.location.shards) return whole;
  const Ints& group = variable.location.shards->groupOf(replica);
  const std::int64_t size = variable.type.bytes(), all = whole.type().bytes();
  const std::int64_t start = std::min((std::ranges::find(group, replica) - group.begin()) * size, all);
  Tensor shard = Tensor::zeros(variable.type);
  std::copy_n(whole.data() + start, std::min(size, all - start), shard.data());
  return shard;
}

Tensor initialOn(const Variable& variable, std::int64_t replica) {
  return variable.initial.rank() == 0 ? variable.initial : partHeld(variable, variable.initial, replica);
}

void RemoteMemory::start(const Variable& variable, std::int64_t replicas) {
  const Location& location = variable.location;
  if (!location.buffer || variable.initial == Tensor::zeros({variable.type.dtype, {}})) return;
  for (const std::int64_t replica : range(replicas)) {
    write(location.buffer, replica, location.entry, initialOn(variable, replica).broadcastTo(variable.type.shape));
  }
}

const RemoteBuffer& RemoteMemory::checked(RemoteBufferId buffer, std::int64_t entry) const {
  const RemoteBuffer& found = buffers_.at(buffer.index);
  if (entry < 0 || entry >= found.entries) {
    throw Error("offset {} is out of range for the remote buffer '{}', which has {} entries", entry, found.name,
                found.entries);
  }
  return found;
}

Tensor RemoteMemory::read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) const {
  const TensorType& type = checked(buffer, entry).type;
  const auto found = entries_.find({buffer, replica, entry});
  return found == entries_.end() ? Tensor::zeros(type) : found->second;
}

void RemoteMemory::write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) {
  const RemoteBuffer& target = checked(buffer, entry);
  checkHostValue(target.name, target.type, value);
  entries_[{buffer, replica, entry}] = value;
}

}  // namespace tilestep
