#pragma once

#include <deque>
#include <map>
#include <utility>

#include "emu/machine/run.h"

namespace tilestep::emu {

/// The host's software, which keeps the streams' buffers ready. It is a cost model, the same in every mode.
class Host {
 public:
  explicit Host(const Run& run) : run_(run) {}

  /// When the host answers the begin or the end of a copy that asks now.
  Cycles begin(StreamId stream, std::int64_t replica);
  Cycles end(StreamId stream) const;

  /// The next item of a stream to the device.
  Tensor load(const HostTransfer& transfer, std::int64_t replica) const;
  /// Takes an item of a stream to the host, or a value to print.
  void store(const HostTransfer& transfer, std::int64_t replica, const Tensor& value) const;
  /// The bytes of one of the stream's buffers have crossed, so the host can make it ready again.
  void release(StreamId stream, std::int64_t replica);

  void describe(Snapshot& snapshot) const;

 private:
  /// The time to rearrange one item, if an option asks for that.
  Cycles rearranging(const Stream& stream) const;

  const Run& run_;
  /// By stream and replica: when each buffer that the device is through with will be ready again, oldest first.
  std::map<std::pair<StreamId, std::int64_t>, std::deque<Cycles>> refills_;
};

}  // namespace tilestep::emu
