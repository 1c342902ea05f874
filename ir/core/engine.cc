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

Tensor partOf(const Tensor& whole, const TensorType& part, std::int64_t rows, std::int64_t index) {
  const std::int64_t size = part.bytes() / rows, all = whole.type().bytes() / rows, start = std::min(index * size, all);
  const std::byte* const from = whole.data();
  Tensor shard = Tensor::zeros(part);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::copy_n(from + row * all + start, std::min(size, all - start), shard.data() + row * size);
  }
  return shard;
}

Tensor wholeOf(const std::vector<Tensor>& parts, const TensorType& whole, std::int64_t rows) {
  Tensor joined = Tensor::uninitialized(whole);
  std::byte* next = joined.data();
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t left = whole.bytes() / rows;
    for (const Tensor& part : parts) {
      // The last parts end in padding.
      const std::int64_t size = part.type().bytes() / rows, taken = std::min(size, left);
      next = std::copy_n(part.data() + row * size, taken, next);
      left -= taken;
    }
  }
  return joined;
}

Tensor partHeld(const Variable& variable, const Tensor& whole, std::int64_t replica) {
  const std::optional<Shards>& shards = variable.location.shards;
  if (!shards) return whole;
  const Ints& group = shards->groupOf(replica);
  return partOf(whole, variable.type, shards->rows, std::ranges::find(group, replica) - group.begin());
}

Tensor initialOn(const Variable& variable, std::int64_t replica) {
  return variable.initial.rank() == 0 ? variable.initial : partHeld(variable, variable.initial, replica);
}

void RemoteMemory::start(const Variable& variable, std::int64_t replicas) {
  const Location& location = variable.location;
  if (!location.buffer || variable.initial == Tensor::zeros({variable.type.dtype, {}})) return;
  for (const std::int64_t replica : range(replicas)) {
    const Tensor held = initialOn(variable, replica).broadcastTo(variable.type.shape);
    const RemoteBuffer& buffer = checked(location.buffer, location.entry);
    for (const std::int64_t entry : range(entriesFilled(variable.type, buffer))) {
      write(location.buffer, replica, location.entry + entry, held.itemAt(buffer.type, entry));
    }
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
