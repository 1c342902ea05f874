#include "emu/machine/channel.h"

#include <algorithm>
#include <utility>

#include "emu/machine/clocked/packet_channel.h"
#include "emu/machine/tlm_channel.h"

namespace tilestep::emu {

std::uint64_t Mailboxes::open(std::byte* buffer, Bytes bytes) {
  constexpr Bytes alignment{64};
  const auto length = static_cast<std::uint64_t>((roundUp(bytes, alignment) + alignment).count());
  if (next_ + length > addresses) next_ = 0;
  if (buffer != nullptr) open_[next_] = {buffer, static_cast<std::size_t>(bytes.count())};
  return std::exchange(next_, next_ + length);
}

bool Mailboxes::access(Command command, std::uint64_t address, std::span<std::byte> bytes) {
  address %= addresses;
  const auto after = open_.upper_bound(address);
  if (after == open_.begin()) return false;
  const auto& [start, buffer] = *std::prev(after);
  if (address - start + bytes.size() > buffer.size()) return false;
  const std::span<std::byte> held = buffer.subspan(address - start, bytes.size());
  const auto [from, to] = command == Command::Read ? std::pair(held, bytes) : std::pair(bytes, held);
  if (from.data() != to.data()) std::copy_n(from.data(), from.size(), to.data());
  return true;
}

void Channel::dispatch(Run& run, Shipment& shipment, Cycles start) {
  run.agenda.add({start, Agenda::Phase::Claims, shipment.rank},
                 [&shipment] { shipment.route[shipment.hop]->take(shipment); });
}

void Channel::passFirstByte(Shipment& shipment, std::size_t hop, Cycles when) {
  if (shipment.isLast(hop)) return;
  shipment.hop = hop + 1;
  dispatch(run, shipment, when);
}

void Channel::passLastByte(Shipment& shipment, std::size_t hop, Cycles when) {
  shipment.lastByteAt = when;
  if (shipment.isLast(hop)) run.agenda.add({when, Agenda::Phase::Ending, shipment.rank}, std::move(shipment.arrive));
}

std::unique_ptr<Channel> makeChannel(Run& run, const ChannelSpec& spec) {
  if (run.options.clocked && spec.module == builtInModule) {
    return std::make_unique<PacketChannel>(spec.name.c_str(), run, spec);
  }
  return makeTlmChannel(run, spec);
}

}  // namespace tilestep::emu
