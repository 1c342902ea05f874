#pragma once

#include <map>
#include <span>

#include "ir/core/engine.h"

namespace tilestep {

/// Serves streams from the caller's memory, for one run. An array is laid out as [transfers, replicas, item], and each
/// replica's cursor wraps at its end.
class HostArrays {
 public:
  /// `program` and the arrays must outlive this.
  explicit HostArrays(const Program& program) : program_(program) {}

  /// These throw unless the array holds a whole number of transfers.
  void feed(StreamId stream, std::span<const std::byte> array);
  void feed(StreamId stream, Tensor array);
  void collect(StreamId stream, std::span<std::byte> array);

  /// Streams without an array go to `others`.
  RunHooks hooks(RunHooks others);

 private:
  template <class Byte>
  struct Array {
    std::span<Byte> bytes;
    Ints transfersDone;  ///< By replica.
  };

  template <class Byte>
  Array<Byte> checked(StreamId stream, Direction direction, std::span<Byte> bytes) const;
  template <class Byte>
  std::span<Byte> nextItem(Array<Byte>& array, StreamId stream, std::int64_t replica) const;

  const Program& program_;
  std::vector<Tensor> owned_;
  std::map<StreamId, Array<const std::byte>> sources_;
  std::map<StreamId, Array<std::byte>> destinations_;
};

}  // namespace tilestep
