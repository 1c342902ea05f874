#pragma once

// What a link exchange puts on the links.

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// The packets that one IPU sends to another for one transfer.
struct Consignment {
  const Transfer* transfer = nullptr;
  std::int64_t sender = 0;  ///< A replica.
  std::int64_t receiver = 0;
  std::int64_t fromIpu = 0;  ///< Of the system. The two may be the same, and then no link is used.
  std::int64_t toIpu = 0;
  LinkTraffic traffic;

  /// Whether a message of the transfer is among them.
  bool holds(const DeviceProgram& device, const Message& message) const {
    return message.sender != Message::self &&
           device[transfer->sources[message.source].buffer].place.ipu == fromIpu % device.ipusPerReplica;
  }
};

/// Those of the replicas that meet at the exchange, which are given by rank.
std::vector<Consignment> consignmentsOf(const DeviceProgram& device, const LinkExchange& exchange,
                                        const Ints& replicas);

/// The replica that hears what the one at `rank` sends in transfer number `transfer`, as a rank.
std::int64_t receiverOf(const LinkExchange& exchange, std::size_t transfer, std::int64_t rank);

/// The replicas that meet `replica` at the exchange, by rank.
Ints replicasAt(const LinkExchange& exchange, std::int64_t replica);

}  // namespace tilestep::emu
