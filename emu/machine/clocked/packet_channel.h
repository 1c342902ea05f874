#pragma once

#include <deque>
#include <vector>

#include "emu/machine/channel.h"

namespace tilestep::emu {

/// A channel of the clocked mode. In each cycle it earns the right to move some bytes, and each packet goes on, with
/// its data, once it is paid for and has come in from the channel before.
class PacketChannel final : public Channel {
 public:
  PacketChannel(const sc_core::sc_module_name& name, Run& machine, const ChannelSpec& specification);

  bool isBusy() const override { return !queue_.empty(); }

 private:
  struct Job {
    Shipment* shipment;
    std::size_t hop;
    std::deque<std::vector<std::byte>> inbox;  ///< Packets that the channel before has passed on.
    std::size_t packetsDone = 0;
    Bytes bytesDone;
  };

  void take(Shipment& shipment) override;
  void receive(const Shipment& shipment, std::vector<std::byte> packet);
  void onTick();
  /// Moves on all that is paid for.
  void drain();
  void carryPacket(Job& job);
  void reachFarEnd(const Job& job, std::span<std::byte> packet) const;

  /// Credit is in bytes times cycles per second, so that any rate is a whole number for each cycle.
  __extension__ using Credit = __int128;
  Credit creditPerCycle_;
  Credit creditPerByte_;
  Credit credit_ = 0;
  std::deque<Job> queue_;
  bool isUnderWay_ = false;  ///< The first of the queue has the channel.
  sc_core::sc_event tick_;
};

}  // namespace tilestep::emu
