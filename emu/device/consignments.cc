#include "emu/device/consignments.h"

#include <map>

namespace tilestep::emu {

std::int64_t receiverOf(const LinkExchange& exchange, std::size_t transfer, std::int64_t rank) {
  return exchange.ring ? exchange.ring->after(rank, exchange.shifts[transfer]) : rank;
}

Ints replicasAt(const LinkExchange& exchange, std::int64_t replica) {
  Ints replicas = range(exchange.groups.size);
  for (std::int64_t& rank : replicas) rank = exchange.groups.member(replica, rank);
  return replicas;
}

std::vector<Consignment> consignmentsOf(const DeviceProgram& device, const LinkExchange& exchange,
                                        const Ints& replicas) {
  std::vector<Consignment> consignments;
  for (std::size_t number = 0; number < exchange.transfers.size(); ++number) {
    const Transfer& transfer = exchange.transfers[number];
    std::map<std::int64_t, LinkTraffic> byIpu;
    for (std::size_t source = 0; const LinkTraffic& traffic : transfer.plan->trafficBySource) {
      const BufferId buffer = transfer.sources[source++].buffer;
      if (traffic.packets > 0) byIpu[device[buffer].place.ipu] += traffic;
    }
    for (std::int64_t rank = 0; const std::int64_t sender : replicas) {
      const std::int64_t receiver = replicas[receiverOf(exchange, number, rank++)];
      for (const auto& [ipu, traffic] : byIpu) {
        consignments.push_back({&transfer, sender, receiver, sender * device.ipusPerReplica + ipu,
                                receiver * device.ipusPerReplica + device[transfer.target].place.ipu, traffic});
      }
    }
  }
  return consignments;
}

}  // namespace tilestep::emu
