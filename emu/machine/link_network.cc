#include "emu/machine/link_network.h"

#include <algorithm>

#include "emu/device/timing_rules.h"
#include "emu/machine/clocked/packets.h"

namespace tilestep::emu {

LinkNetwork::LinkNetwork(Run& run, Chips& chips)
    : run_(run), chips_(chips), loads_(run.device.topology.links().size()) {
  if (std::ranges::none_of(run.device.steps, &Step::is<LinkExchange>)) return;
  for (const Link& link : run.device.topology.links()) {
    channels_.push_back(makeChannel(run, {.name = link.name,
                                          .module = run.device.target.ipuLink.module,
                                          .bytesPerSecond = link.bytesPerSecond,
                                          .latency = link.latency,
                                          .onwardLatency = link.onwardLatency,
                                          .farEnd = &inboxes_,
                                          .addresses = maxIpus * Mailboxes::addresses}));
  }
}

LinkNetwork::~LinkNetwork() {
  // SystemC searches its lists of objects from their ends.
  while (!channels_.empty()) channels_.pop_back();
}

void LinkNetwork::start(Order& order) {
  const Cycles synced = run_.now() + run_.device.target.sync.externalCycles;
  order.passBarrier(synced);
  order.rank = run_.agenda.takeRanks();
  run_.agenda.add({synced, Agenda::Phase::Ending, order.rank}, [this, &order] { move(order); });
}

const LinkNetwork::Route& LinkNetwork::routeOf(const Consignment& consignment) {
  const auto [entry, isNew] = routes_.try_emplace(consignment.fromIpu * maxIpus + consignment.toIpu);
  Route& route = entry->second;
  if (isNew) {
    const Topology& topology = run_.device.topology;
    route.links = topology.route(consignment.fromIpu, consignment.toIpu);
    for (const std::int64_t link : route.links) route.channels.push_back(channels_[link].get());
    route.latency = route.links.empty() ? longestFabricLatency(run_.device.target) : topology.latencyOf(route.links);
  }
  return route;
}

void LinkNetwork::move(Order& order) {
  const LinkExchange& exchange = *order.step->as<LinkExchange>();
  order.completion.start([this, &order] {
    order.cargo.clear();
    order.endPart(run_.now());
  });
  Cycles latency;
  for (const Consignment& consignment : consignmentsOf(run_.device, exchange, order.replicas)) {
    latency = std::max(latency, ship(order, consignment));
  }
  for (const Transfer& transfer : exchange.transfers) {
    if (!run_.carriesData(transfer)) continue;
    for (const std::int64_t replica : order.replicas) deliverFills(run_.device, transfer, run_.memoryOf(replica));
  }
  chips_.feedChannels(order, [this, &order, latency](Cycles fed) {
    run_.agenda.add({fed + latency}, [&order] { order.completion.done(); });
  });
}

Cycles LinkNetwork::ship(Order& order, const Consignment& consignment) {
  const DeviceProgram& device = run_.device;
  const Route& route = routeOf(consignment);
  const bool carriesData = run_.carriesData(*consignment.transfer);
  Order::Cargo& cargo = order.cargo.emplace_back();
  Shipment& shipment = cargo.shipment;
  if (carriesData) {
    cargo.near = pack(device, consignment, run_.memoryOf(consignment.sender));
    cargo.far = route.links.empty() ? cargo.near : Tensor::zeros(cargo.near.type());
    shipment.data = cargo.near.data();
    shipment.delivered = cargo.far.data();
  }
  const std::uint64_t inbox = inboxes_.open(shipment.delivered, consignment.traffic.payload);
  shipment.address = consignment.toIpu * Mailboxes::addresses + inbox;
  shipment.traffic = consignment.traffic;
  if (run_.options.clocked) shipment.packetSizes = linkPacketsOf(device, consignment);
  shipment.route = route.channels;
  shipment.rank = run_.agenda.takeRanks();
  shipment.arrive = [this, &order, &cargo, consignment, inbox, carriesData] {
    inboxes_.close(inbox);
    if (carriesData) unpack(run_.device, consignment, cargo.far, run_.memoryOf(consignment.receiver));
    order.completion.done();
  };

  order.completion.add();
  if (route.links.empty()) {
    run_.agenda.add({run_.now() + route.latency, Agenda::Phase::Ending, shipment.rank}, std::move(shipment.arrive));
  } else {
    Channel::dispatch(run_, shipment, run_.now());
  }
  for (const std::int64_t link : route.links) {
    const auto& [payload, wireBytes, packets] = consignment.traffic;
    loads_[link].bytes += payload.count();
    loads_[link].packets += packets;
    loads_[link].busyCycles += occupancy(device.target, channels_[link]->spec.bytesPerSecond, wireBytes).count();
  }
  return route.latency;
}

void LinkNetwork::describe(Snapshot& snapshot) {
  for (std::size_t link = 0; link < channels_.size(); ++link) {
    channels_[link]->describe(snapshot);
    snapshot.count(loads_[link].bytes);
    snapshot.count(loads_[link].packets);
    snapshot.count(loads_[link].busyCycles);
  }
}

void LinkNetwork::reportLoads() const {
  if (channels_.empty()) return;
  for (traces::Recorder* const recorder : run_.recorders) recorder->recordLinks(loads_);
}

}  // namespace tilestep::emu
