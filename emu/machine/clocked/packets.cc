#include "emu/machine/clocked/packets.h"

#include <algorithm>
#include <map>

#include "emu/device/timing_rules.h"

namespace tilestep::emu {
namespace {

void cut(Bytes bytes, Bytes longest, Bytes header, std::vector<PacketSize>& packets) {
  for (; bytes > 0_bytes; bytes -= longest) {
    const Bytes payload = std::min(bytes, longest);
    packets.push_back({payload, payload + header});
  }
}

}  // namespace

std::vector<PacketSize> tilePacketsOf(const Target& target, const HostTransfer& transfer, std::int64_t tile) {
  const Target::HostLink& link = target.hostLink;
  const Bytes bytes = transfer.data.transfer.plan->sentBytesByTile[tile];
  std::vector<PacketSize> packets;
  cut(bytes, transfer.toDevice() ? link.readPacketBytes : link.writePacketBytes, link.packetHeaderBytes, packets);
  if (!packets.empty()) packets.back().onWire += roundUp(bytes, wordBytes) - bytes;
  return packets;
}

std::vector<PacketSize> channelPacketsOf(const Target& target, const HostTransfer& transfer) {
  std::vector<PacketSize> packets;
  if (transfer.remoteBuffer) {
    const Target::RemoteMemory& memory = target.remoteMemory;
    cut(Bytes{transfer.data.type.bytes()}, memory.packetBytes, memory.packetOverheadBytes, packets);
    return packets;
  }
  for (const std::int64_t tile : range(target.tile.count)) {
    std::ranges::copy(tilePacketsOf(target, transfer, tile), std::back_inserter(packets));
  }
  return packets;
}

std::vector<PacketSize> linkPacketsOf(const DeviceProgram& device, const Consignment& consignment) {
  const Target& target = device.target;
  const TransferPlan& plan = *consignment.transfer->plan;
  std::map<std::pair<std::int64_t, std::int64_t>, Bytes> bySourceAndTile;
  for (const Message& message : plan.messages) {
    if (!consignment.holds(device, message)) continue;
    bySourceAndTile[{message.source, message.sender}] += Bytes{plan.patterns[message.pattern].bytes()};
  }
  std::vector<PacketSize> packets;
  for (const auto& [sender, bytes] : bySourceAndTile) cut(bytes, target.ipuLink.packetBytes, 0_bytes, packets);
  for (PacketSize& packet : packets) packet.onWire = packetWireBytes(target, packet.payload);
  return packets;
}

}  // namespace tilestep::emu
