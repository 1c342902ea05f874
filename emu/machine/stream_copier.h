#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "emu/machine/chips.h"
#include "emu/machine/host.h"
#include "emu/machine/streaming_memory.h"

namespace tilestep::emu {

/// Carries out stream copies: streams over the host links, and remote buffers to and from streaming memory.
class StreamCopier {
 public:
  StreamCopier(Run& run, Chips& chips);

  void start(Order& order);
  void describe(Snapshot& snapshot) const;

  /// The host links, and then the streaming memories.
  const std::vector<std::unique_ptr<Channel>>& channels() const { return channels_; }

 private:
  void move(Order& order);
  void shipStream(Order& order, const HostTransfer& transfer, Order::Cargo& cargo);
  void shipRemote(Order& order, const HostTransfer& transfer, Order::Cargo& cargo);
  std::int64_t entryOf(const HostTransfer& transfer, std::int64_t replica) const;
  void finish(Order& order);

  Run& run_;
  Chips& chips_;
  Host host_;
  Mailboxes hostBuffers_;
  RemoteMap remoteMap_;
  std::deque<StreamingMemory> memories_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<Channel*> routes_;  ///< The same, for routes of one channel to point into.
  std::int64_t hostLinks_;
};

}  // namespace tilestep::emu
