#pragma once

#include <map>
#include <memory>

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// The groups of a collective as rings laid on the topology, through the same IPU of each replica.
class Circuit {
 public:
  /// Chooses the order of the members in which neighbours load the links least.
  Circuit(const DeviceProgram& device, ReplicaGroups members, std::int64_t ipu);

  ReplicaGroups groups;
  std::shared_ptr<const Ring> ring;

  /// An estimate of the cycles that the links need when every replica sends these bytes by these shifts at once.
  double cyclesOnLinks(const std::map<std::int64_t, Bytes>& wireBytesByShift);

 private:
  /// The routes of all replicas for one shift.
  struct Load {
    std::map<std::int64_t, std::int64_t> routesByLink;
    Cycles longestLatency;
  };

  Ints routeOf(std::int64_t fromReplica, std::int64_t toReplica) const;
  Load loadOf(const Ring& order, std::int64_t shift) const;
  /// Each member is followed by the nearest that is left.
  Ints nearestNeighbours() const;

  const DeviceProgram& device_;
  std::int64_t ipu_;
  std::map<std::int64_t, Load> loads_;  ///< By shift.
};

}  // namespace tilestep::emu
