#include "emu/lower/collectives/circuit.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tilestep::emu {
namespace {

Ring ringOf(Ints ranks) {
  Ints positions(ranks.size());
  for (std::int64_t position = 0; const std::int64_t rank : ranks) positions[rank] = position++;
  return {std::move(ranks), std::move(positions)};
}

/// Out along the even ranks and back along the odd ones, so that a line or a ladder needs no long way home.
Ints folded(std::int64_t size) {
  Ints ranks(size);
  for (const std::int64_t rank : range(size)) ranks[rank % 2 == 0 ? rank / 2 : size - 1 - rank / 2] = rank;
  return ranks;
}

}  // namespace

Circuit::Circuit(const DeviceProgram& device, ReplicaGroups members, std::int64_t ipu)
    : groups(members), device_(device), ipu_(ipu) {
  std::vector<Ints> orders{range(groups.size), folded(groups.size)};
  if (device.target.ipuLink.isListed()) orders.push_back(nearestNeighbours());
  std::optional<std::pair<double, Cycles>> least;
  for (Ints& order : orders) {
    Ring candidate = ringOf(std::move(order));
    const Load load = loadOf(candidate, 1);
    std::pair cost(0.0, load.longestLatency);
    for (const auto& [link, routes] : load.routesByLink) {
      cost.first = std::max(cost.first, static_cast<double>(routes) / device.topology.links()[link].bytesPerSecond);
    }
    if (least && cost >= *least) continue;
    least = cost;
    ring = std::make_shared<const Ring>(std::move(candidate));
  }
}

Ints Circuit::routeOf(std::int64_t fromReplica, std::int64_t toReplica) const {
  return device_.topology.route(fromReplica * device_.ipusPerReplica + ipu_, toReplica * device_.ipusPerReplica + ipu_);
}

Circuit::Load Circuit::loadOf(const Ring& order, std::int64_t shift) const {
  Load load;
  for (const std::int64_t replica : range(device_.replicas)) {
    const Ints route = routeOf(replica, groups.member(replica, order.after(groups.rankOf(replica), shift)));
    for (const std::int64_t link : route) ++load.routesByLink[link];
    load.longestLatency = std::max(load.longestLatency, device_.topology.latencyOf(route));
  }
  return load;
}

Ints Circuit::nearestNeighbours() const {
  Ints ranks = range(groups.size);
  for (auto next = ranks.begin() + 1; next != ranks.end(); ++next) {
    const auto distance = [&](std::int64_t rank) {
      return std::pair(routeOf(groups.member(0, next[-1]), groups.member(0, rank)).size(), rank);
    };
    std::iter_swap(next, std::ranges::min_element(next, ranks.end(), {}, distance));
  }
  return ranks;
}

double Circuit::cyclesOnLinks(const std::map<std::int64_t, Bytes>& wireBytesByShift) {
  const std::vector<Link>& links = device_.topology.links();
  std::vector<double> seconds(links.size());
  Cycles latency;
  for (const auto& [shift, bytes] : wireBytesByShift) {
    const auto [entry, isNew] = loads_.try_emplace(shift);
    if (isNew) entry->second = loadOf(*ring, shift);
    for (const auto& [link, routes] : entry->second.routesByLink) {
      seconds[link] += (routes * bytes).real() / links[link].bytesPerSecond;
    }
    latency = std::max(latency, entry->second.longestLatency);
  }
  return std::ranges::max(seconds) * device_.target.clockHz + latency.real();
}

}  // namespace tilestep::emu
