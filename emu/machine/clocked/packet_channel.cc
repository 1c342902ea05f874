#include "emu/machine/clocked/packet_channel.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilestep::emu {

PacketChannel::PacketChannel(const sc_core::sc_module_name& name, Run& machine, const ChannelSpec& specification)
    : Channel(name, machine, specification),
      creditPerCycle_(std::llround(spec.bytesPerSecond)),
      creditPerByte_(std::llround(run.device.target.clockHz)) {
  SC_HAS_PROCESS(PacketChannel);
  SC_METHOD(onTick);
  sensitive << tick_;
  dont_initialize();
}

void PacketChannel::take(Shipment& shipment) {
  queue_.push_back({&shipment, shipment.hop});
  drain();
}

void PacketChannel::receive(const Shipment& shipment, std::vector<std::byte> packet) {
  const auto job = std::ranges::find(queue_, &shipment, &Job::shipment);
  ensure(job != queue_.end(), "a packet follows the first byte of its shipment");
  job->inbox.push_back(std::move(packet));
  drain();
}

/// Pays for the cycle that has just ended.
void PacketChannel::onTick() {
  run.faults.guard([&] {
    credit_ += creditPerCycle_;
    drain();
  });
}

void PacketChannel::drain() {
  for (; !queue_.empty(); queue_.pop_front(), isUnderWay_ = false) {
    Job& job = queue_.front();
    const Cycles through = run.now() + spec.latencyAt(job.hop);
    if (!std::exchange(isUnderWay_, true)) {
      credit_ = 0;
      passFirstByte(*job.shipment, job.hop, through);
    }
    for (const auto& sizes = job.shipment->packetSizes; job.packetsDone < sizes.size();) {
      const Credit price = creditPerByte_ * sizes[job.packetsDone].onWire.count();
      if (credit_ < price || (job.hop > 0 && job.inbox.empty())) {
        tick_.notify(run.time.until(run.now() + 1_cycles));
        return;
      }
      credit_ -= price;
      carryPacket(job);
    }
    passLastByte(*job.shipment, job.hop, through);
  }
  tick_.cancel();
}

void PacketChannel::carryPacket(Job& job) {
  Shipment& shipment = *job.shipment;
  const Bytes bytes = shipment.packetSizes[job.packetsDone++].payload;
  std::vector<std::byte> packet(shipment.data == nullptr ? 0 : bytes.count());
  if (job.hop > 0) {
    packet = std::move(job.inbox.front());
    job.inbox.pop_front();
  } else if (!packet.empty() && shipment.command == Command::Read) {
    reachFarEnd(job, packet);
  } else if (!packet.empty()) {
    std::copy_n(shipment.data + job.bytesDone.count(), packet.size(), packet.begin());
  }
  if (run.hardware.faults.onChannel && !packet.empty()) run.hardware.faults.onChannel(spec.name, packet);

  if (!shipment.isLast(job.hop)) {
    auto& next = static_cast<PacketChannel&>(*shipment.route[job.hop + 1]);
    run.agenda.add({run.now() + spec.latencyAt(job.hop)}, [&next, &shipment, packet = std::move(packet)]() mutable {
      next.receive(shipment, std::move(packet));
    });
  } else if (!packet.empty() && shipment.command == Command::Read) {
    std::ranges::copy(packet, shipment.data + job.bytesDone.count());
  } else if (!packet.empty()) {
    reachFarEnd(job, packet);
  }
  job.bytesDone += bytes;
}

void PacketChannel::reachFarEnd(const Job& job, std::span<std::byte> packet) const {
  const Shipment& shipment = *job.shipment;
  ensure(spec.farEnd->access(shipment.command, shipment.address + job.bytesDone.count(), packet),
         "a packet's address is mapped");
}

}  // namespace tilestep::emu
