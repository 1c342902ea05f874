#include "emu/machine/stream_copier.h"

#include <algorithm>
#include <utility>

#include "emu/device/timing_rules.h"
#include "emu/machine/clocked/packets.h"

namespace tilestep::emu {

StreamCopier::StreamCopier(Run& run, Chips& chips)
    : run_(run),
      chips_(chips),
      host_(run),
      remoteMap_(run.device),
      hostLinks_(ceilDiv(run.ipus(), run.device.target.hostLink.ipus)) {
  const Target::HostLink& link = run.device.target.hostLink;
  for (const std::int64_t number : range(hostLinks_)) {
    channels_.push_back(makeChannel(run, {.name = fmt::format("hostLink{}", number),
                                          .module = link.module,
                                          .bytesPerSecond = link.bytesPerSecond,
                                          .latency = link.latencyCycles,
                                          .farEnd = &hostBuffers_,
                                          .addresses = Mailboxes::addresses}));
  }
  const Target::RemoteMemory& memory = run.device.target.remoteMemory;
  for (const std::vector<RemoteMap::Extent>& extents : remoteMap_.memories()) {
    const std::string name = fmt::format("remoteMemory{}", memories_.size());
    channels_.push_back(makeChannel(run, {.name = name,
                                          .module = memory.module,
                                          .bytesPerSecond = memory.bytesPerSecond,
                                          .latency = memory.latencyCycles,
                                          .farEnd = &memories_.emplace_back(run, extents),
                                          .addresses = static_cast<std::uint64_t>(memory.capacityBytes.count())}));
  }
  for (const std::unique_ptr<Channel>& channel : channels_) routes_.push_back(channel.get());
}

void StreamCopier::start(Order& order) {
  const std::vector<HostTransfer>& transfers = order.step->as<StreamCopy>()->transfers;
  Cycles begun = run_.now() + run_.device.target.hostLink.beginCycles;
  for (const HostTransfer& transfer : transfers) {
    if (transfer.stream) begun = std::max(begun, host_.begin(transfer.stream, order.replicas[0]));
  }
  order.passBarrier(begun);
  order.endPart(begun);
  order.rank = run_.agenda.takeRanks(2 * std::ssize(transfers));
  run_.agenda.add({begun, Agenda::Phase::Ending, order.rank}, [this, &order] { move(order); });
}

void StreamCopier::describe(Snapshot& snapshot) const {
  host_.describe(snapshot);
  for (const std::unique_ptr<Channel>& channel : channels_) channel->describe(snapshot);
}

void StreamCopier::move(Order& order) {
  const std::vector<HostTransfer>& transfers = order.step->as<StreamCopy>()->transfers;
  order.completion.start([this, &order] { finish(order); });
  Cycles latency;
  for (const std::int64_t position : range(std::ssize(transfers))) {
    const HostTransfer& transfer = transfers[position];
    Order::Cargo& cargo = order.cargo.emplace_back();
    Shipment& shipment = cargo.shipment;
    shipment.command = transfer.toDevice() ? Command::Read : Command::Write;
    shipment.traffic = transfer.traffic;
    if (run_.options.clocked) shipment.packetSizes = channelPacketsOf(run_.device.target, transfer);
    if (!run_.options.timingOnly) {
      cargo.near = transfer.toDevice() ? Tensor::uninitialized(transfer.data.type)
                                       : copyToHost(run_.device, transfer.data, run_.memoryOf(order.replicas[0]));
      shipment.data = cargo.near.data();
    }
    // Loads cross a host link first, so that the host can refill their buffers sooner.
    const bool waits = !transfer.remoteBuffer && !transfer.toDevice();
    shipment.rank = order.rank + position + (waits ? std::ssize(transfers) : 0);
    if (transfer.remoteBuffer) {
      shipRemote(order, transfer, cargo);
    } else {
      shipStream(order, transfer, cargo);
    }
    latency = std::max(latency, shipment.route[0]->spec.latency);
    order.completion.add();
    Channel::dispatch(run_, shipment, run_.now());
  }
  chips_.feedChannels(order, [this, &order, latency](Cycles fed) {
    run_.agenda.add({fed + latency}, [&order] { order.completion.done(); });
  });
}

void StreamCopier::shipStream(Order& order, const HostTransfer& transfer, Order::Cargo& cargo) {
  const std::int64_t replica = order.replicas[0];
  const std::int64_t link = run_.ipuOf(replica, order.step->places[0].ipu) / run_.device.target.hostLink.ipus;
  if (!run_.options.timingOnly) {
    cargo.far = transfer.toDevice() ? host_.load(transfer, replica) : Tensor::uninitialized(transfer.data.type);
  }
  Shipment& shipment = cargo.shipment;
  shipment.route = std::span(routes_).subspan(link, 1);
  shipment.address = hostBuffers_.open(cargo.far.data(), shipment.traffic.payload);
  shipment.arrive = [this, &order, &transfer, &cargo, replica] {
    hostBuffers_.close(cargo.shipment.address);
    if (transfer.stream) host_.release(transfer.stream, replica);
    if (!run_.options.timingOnly && !transfer.toDevice()) host_.store(transfer, replica, cargo.far);
    order.completion.done();
  };
}

std::int64_t StreamCopier::entryOf(const HostTransfer& transfer, std::int64_t replica) const {
  const RemoteBuffer& buffer = run_.device.remoteBuffers[transfer.remoteBuffer.index];
  if (!run_.options.timingOnly) {
    const std::int64_t entry = copyToHost(run_.device, transfer.entry, run_.memoryOf(replica)).toInts()[0];
    run_.hardware.remote.checked(transfer.remoteBuffer, entry);
    return entry;
  }
  if (const std::string& module = run_.device.target.remoteMemory.module;
      module != builtInModule && buffer.entries > 1) {
    throw Error(
        "the module '{}' needs addresses in the remote buffer '{}', which a timing-only run lacks; run with values",
        module, buffer.name);
  }
  return 0;
}

void StreamCopier::shipRemote(Order& order, const HostTransfer& transfer, Order::Cargo& cargo) {
  const RemoteMap::Extent& extent = remoteMap_.of(transfer.remoteBuffer, order.replicas[0]);
  Shipment& shipment = cargo.shipment;
  shipment.route = std::span(routes_).subspan(hostLinks_ + extent.memory, 1);
  shipment.address = (extent.address + entryOf(transfer, extent.replica) * shipment.traffic.payload).count();
  shipment.arrive = [&order] { order.completion.done(); };
}

void StreamCopier::finish(Order& order) {
  const std::vector<HostTransfer>& transfers = order.step->as<StreamCopy>()->transfers;
  Cycles ended = run_.now() + run_.device.target.hostLink.endCycles;
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    if (transfers[i].stream) ended = std::max(ended, host_.end(transfers[i].stream));
    if (transfers[i].toDevice() && !run_.options.timingOnly) {
      copyFromHost(run_.device, transfers[i].data, order.cargo[i].near, run_.memoryOf(order.replicas[0]));
    }
  }
  order.cargo.clear();
  order.endPart(run_.now());
  order.endPart(ended);
}

}  // namespace tilestep::emu
