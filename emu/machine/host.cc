#include "emu/machine/host.h"

#include "emu/device/timing_rules.h"

namespace tilestep::emu {

Cycles Host::serve(HostAccess& access, Cycles start) {
  using enum HostAccess::Kind;
  if (access.kind == Load) load(access);
  if (access.kind == Store) store(access);
  // No host software takes part in a remote transfer.
  if (access.kind == Load || access.kind == Store || !access.transfer->stream) return start;

  const Target& target = run_.device.target;
  const Stream& stream = run_.device.streams[access.transfer->stream.index];
  if (stream.prefetchDepth <= 0) return start + (access.kind == Refill ? 0_cycles : target.hostLink.turnaroundCycles);
  std::deque<Cycles>& refills = refills_[{access.transfer->stream, access.replica}];
  if (access.kind == Refill) {
    const Cycles hostFree = refills.empty() ? start : std::max(start, refills.back());
    refills.push_back(hostFree + occupancy(target, target.hostLink.refillBytesPerSecond, Bytes{stream.type.bytes()}));
  } else if (access.kind == Begin && std::ssize(refills) >= stream.prefetchDepth) {
    start = std::max(start, refills.front());
    refills.pop_front();
  }
  return start;
}

void Host::load(HostAccess& access) const {
  const HostTransfer& transfer = *access.transfer;
  if (transfer.remoteBuffer) {
    access.data = run_.hardware.remote.read(transfer.remoteBuffer, access.replica, access.entry);
    return;
  }
  access.data = run_.hooks.load(transfer.stream, access.replica);
  checkHostValue(run_.device.streams[transfer.stream.index].name, transfer.data.type, access.data);
}

void Host::store(const HostAccess& access) const {
  const HostTransfer& transfer = *access.transfer;
  if (transfer.remoteBuffer) {
    run_.hardware.remote.write(transfer.remoteBuffer, access.replica, access.entry, access.data);
  } else if (transfer.stream) {
    run_.hooks.store(transfer.stream, access.replica, access.data);
  } else {
    printValue(run_.hooks, transfer.title, access.data);
  }
}

Cycles HostLink::serve(Order& order, Cycles start) {
  const Target& target = run_.device.target;
  const Target::HostLink& link = target.hostLink;
  const StreamCopy& copy = *order.step->as<StreamCopy>();
  const std::int64_t replica = order.replicas[0];
  const auto handshake = [&](HostAccess::Kind kind, Cycles from, Cycles least) {
    Cycles end = from + least;
    for (const HostTransfer& transfer : copy.transfers) {
      HostAccess access{kind, &transfer, replica};
      end = std::max(end, transact(host[0], access, from));
    }
    return end;
  };

  const Cycles begun = handshake(HostAccess::Kind::Begin, start, link.beginCycles);
  const Cycles onLink = std::max(begun, freeAt_);
  freeAt_ = onLink + occupancy(target, link.bytesPerSecond, copy.wireBytes);
  if (!run_.options.vcd.empty()) activity.add(onLink, freeAt_);
  const Cycles moved = std::max(freeAt_, onLink + order.step->cycles) + link.latencyCycles;
  // Loads cross first, and the host may refill each one's buffer as soon as it has.
  for (Bytes loaded; const HostTransfer& transfer : copy.transfers) {
    if (!transfer.toDevice()) continue;
    loaded += Bytes{transfer.data.type.bytes()};
    HostAccess access{HostAccess::Kind::Refill, &transfer, replica};
    transact(host[0], access, onLink + occupancy(target, link.bytesPerSecond, loaded) + link.latencyCycles);
  }
  if (!run_.options.timingOnly) {
    for (const HostTransfer& transfer : copy.transfers) carry(transfer, replica, onLink);
  }
  order.times = {start, begun, moved, handshake(HostAccess::Kind::End, moved, link.endCycles)};
  return order.times.back();
}

void HostLink::carry(const HostTransfer& transfer, std::int64_t replica, Cycles start) {
  const Windows windows = tiles.windowsOf(replica);
  HostAccess access{transfer.toDevice() ? HostAccess::Kind::Load : HostAccess::Kind::Store, &transfer, replica};
  if (transfer.remoteBuffer) access.entry = copyToHost(run_.device, transfer.entry, windows).toInts()[0];
  if (!transfer.toDevice()) access.data = copyToHost(run_.device, transfer.data, windows);
  transact(host[0], access, start);
  if (transfer.toDevice()) copyFromHost(run_.device, transfer.data, access.data, windows);
}

}  // namespace tilestep::emu
