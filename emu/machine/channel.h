#pragma once

// How bytes leave a chip. The host link, streaming memory and each direction of an IPU link are all channels.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "emu/machine/run.h"

namespace tilestep::emu {

enum class Command : std::uint8_t { Read, Write };

/// What lies at the far end of a route.
class AddressSpace {
 public:
  AddressSpace() = default;
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  virtual ~AddressSpace() = default;

  /// False if nothing is at these addresses.
  virtual bool access(Command command, std::uint64_t address, std::span<std::byte> bytes) = 0;
};

/// Buffers that have addresses only while a transfer is under way. Each follows the last, as in a queue.
class Mailboxes final : public AddressSpace {
 public:
  static constexpr std::uint64_t addresses = std::uint64_t{1} << 48U;

  /// `buffer` is null in a run without values.
  std::uint64_t open(std::byte* buffer, Bytes bytes);
  void close(std::uint64_t address) { open_.erase(address); }
  /// Ignores the bits above `addresses`, which only routes depend on.
  bool access(Command command, std::uint64_t address, std::span<std::byte> bytes) override;

 private:
  std::map<std::uint64_t, std::span<std::byte>> open_;
  std::uint64_t next_ = 0;
};

class Channel;

struct PacketSize {
  Bytes payload;
  Bytes onWire;
};

/// One read or write by an IPU, on its way over a route of channels.
struct Shipment {
  Command command = Command::Write;
  std::uint64_t address = 0;
  std::byte* data = nullptr;       ///< The IPU's end. Null in a run without values.
  std::byte* delivered = nullptr;  ///< Where a link leaves it for the next, on a route of several.

  // The default mode needs only these totals, and the clocked mode only the list.
  LinkTraffic traffic;
  std::vector<PacketSize> packetSizes;

  std::span<Channel* const> route;
  /// Of those that reach a channel in one cycle, the lowest gets it first.
  std::int64_t rank = 0;
  std::function<void()> arrive;

  std::size_t hop = 0;  ///< The channel that its first byte has reached.
  Cycles lastByteAt;    ///< When its last byte gets there, in the default mode.

  bool isLast(std::size_t channel) const { return channel + 1 == route.size(); }
};

struct ChannelSpec {
  std::string name;
  std::string module;  ///< The value of its target key.
  double bytesPerSecond = 0;
  Cycles latency;
  Cycles onwardLatency;  ///< In its place, if the channel is not the first of a route.
  AddressSpace* farEnd = nullptr;
  std::uint64_t addresses = 0;

  Cycles latencyAt(std::size_t hop) const { return hop == 0 ? latency : onwardLatency; }
};

/// Carries shipments one at a time, in the order that their first bytes reach it.
class Channel : public sc_core::sc_module {
 public:
  /// Starts a shipment on its route at `start`. It must stay where it is until it has arrived.
  static void dispatch(Run& run, Shipment& shipment, Cycles start);

  const ChannelSpec spec;
  virtual bool isBusy() const = 0;
  virtual void describe(Snapshot& snapshot) const { snapshot.hide(); }

 protected:
  Channel(const sc_core::sc_module_name& name, Run& machine, ChannelSpec specification)
      : sc_module(name), spec(std::move(specification)), run(machine) {}

  /// The shipment's first byte is here now.
  virtual void take(Shipment& shipment) = 0;
  /// Says when the first byte will be through this channel, which is number `hop` of the route.
  void passFirstByte(Shipment& shipment, std::size_t hop, Cycles when);
  /// Likewise the last byte.
  void passLastByte(Shipment& shipment, std::size_t hop, Cycles when);

  Run& run;
};

/// One that ticks, or one that stands behind TLM sockets, as the run's mode and the module ask.
std::unique_ptr<Channel> makeChannel(Run& run, const ChannelSpec& spec);

}  // namespace tilestep::emu
