#include "bindings/cpp/host_arrays.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep {

template <class Byte>
HostArrays::Array<Byte> HostArrays::checked(StreamId stream, Direction direction, std::span<Byte> bytes) const {
  const Stream& info = program_[stream];
  if (info.direction != direction) throw Error("stream '{}' runs the other way", info.name);
  const std::int64_t transfer = info.type.bytes() * program_.replicas;
  if (transfer > 0 && (bytes.empty() || std::ssize(bytes) % transfer != 0)) {
    throw Error("the array for '{}' has {} elements, which is not a whole number of {} for each of {} replicas",
                info.name, std::ssize(bytes) / bytesOf(info.type.dtype), info.type, program_.replicas);
  }
  return {bytes, Ints(program_.replicas)};
}

template <class Byte>
std::span<Byte> HostArrays::nextItem(Array<Byte>& array, StreamId stream, std::int64_t replica) const {
  const std::int64_t size = program_[stream].type.bytes();
  if (size == 0) return {};
  const std::int64_t item = array.transfersDone[replica]++ * program_.replicas + replica;
  return array.bytes.subspan(item % (std::ssize(array.bytes) / size) * size, size);
}

void HostArrays::feed(StreamId stream, std::span<const std::byte> array) {
  sources_[stream] = checked(stream, Direction::ToDevice, array);
}

void HostArrays::feed(StreamId stream, Tensor array) { feed(stream, owned_.emplace_back(std::move(array)).bytes()); }

void HostArrays::collect(StreamId stream, std::span<std::byte> array) {
  destinations_[stream] = checked(stream, Direction::ToHost, array);
}

RunHooks HostArrays::hooks(RunHooks others) {
  others.load = [this, fallback = std::move(others.load)](StreamId stream, std::int64_t replica) {
    if (const auto source = sources_.find(stream); source != sources_.end()) {
      return Tensor::fromBytes(program_[stream].type, nextItem(source->second, stream, replica));
    }
    return fallback(stream, replica);
  };
  others.store = [this, fallback = std::move(others.store)](StreamId stream, std::int64_t replica,
                                                            const Tensor& value) {
    if (const auto destination = destinations_.find(stream); destination != destinations_.end()) {
      std::copy_n(value.data(), value.bytes().size(), nextItem(destination->second, stream, replica).data());
    } else {
      fallback(stream, replica, value);
    }
  };
  return others;
}

}  // namespace tilestep
