#pragma once

#include <deque>

#include "emu/machine/protocol.h"

namespace tilestep::emu {

/// The host's part in one transfer of a stream copy.
struct HostAccess {
  enum class Kind : std::uint8_t {
    Begin,   ///< Done when the stream's next buffer is ready for the device.
    Load,    ///< Sets `data`.
    Store,   ///< Takes `data`.
    Refill,  ///< The device is through with a buffer that it loaded from.
    End,     ///< Done when the host has acknowledged the copy.
  };

  Kind kind = Kind::Begin;
  const HostTransfer* transfer = nullptr;
  std::int64_t replica = 0;
  std::int64_t entry = 0;  ///< Of a remote buffer.
  Tensor data;
};

/// Streams and remote memory.
class Host : public Server<HostAccess> {
 public:
  Host(const sc_core::sc_module_name& name, Run& run) : Server(name), run_(run) {}

 private:
  Cycles serve(HostAccess& access, Cycles start) override;
  void load(HostAccess& access) const;
  void store(const HostAccess& access) const;

  Run& run_;
  /// By stream and replica: when each buffer that the device has emptied will be ready again, oldest first.
  std::map<std::pair<StreamId, std::int64_t>, std::deque<Cycles>> refills_;
};

/// The link between the host and the IPUs behind it. Their stream copies have it one at a time, in the order that
/// their barriers complete.
class HostLink : public Server<Order> {
 public:
  HostLink(const sc_core::sc_module_name& name, Run& run) : Server(name), tiles(run), run_(run) {}

  Initiator host{"host"};
  MemoryPort tiles;
  Activity activity;

 private:
  Cycles serve(Order& order, Cycles start) override;
  void carry(const HostTransfer& transfer, std::int64_t replica, Cycles start);

  Run& run_;
  Cycles freeAt_;
};

}  // namespace tilestep::emu
