#include "emu/target/topology.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

/// IPUs 2i and 2i + 1 are the ends of rung i, and two rails join each rung to the next. A torus also joins the last
/// rung to the first. Rails come first, so that a route crosses its rung last.
std::vector<ListedLink> ladderOf(const Target& target, std::int64_t ipus, bool isClosed) {
  // With an odd number of IPUs the last rung's other end is idle, but still passes packets on.
  const std::int64_t ends = ipus == 1 ? 0 : roundUp(ipus, 2);
  std::vector<ListedLink> links;
  for (std::int64_t ipu = 0; ipu < (isClosed && ends > 4 ? ends : ends - 2); ++ipu) {
    links.push_back({ipu, (ipu + 2) % ends});
  }
  for (std::int64_t ipu = 0; ipu < ends; ipu += 2) links.push_back({ipu, ipu + 1, {}, target.ipuLink.rungCycles});
  return links;
}

std::vector<ListedLink> starOf(std::int64_t ipus) {
  std::vector<ListedLink> links;
  for (std::int64_t ipu = 0; ipus > 1 && ipu < ipus; ++ipu) links.push_back({ipu, "switch"});
  return links;
}

std::vector<ListedLink> linksOfRack(const Target& target, std::int64_t ipus) {
  const std::string& topology = target.ipuLink.topology;
  if (topology == "ladder" || topology == "torus") return ladderOf(target, ipus, topology == "torus");
  return topology == "switch" ? starOf(ipus) : parseLinks(topology);
}

Link linkBetween(const Target& target, std::int64_t from, std::int64_t to, double bytesPerSecond, Cycles latency) {
  // Passing through a node costs what a further hop along a rail takes beyond a first.
  const Cycles onward = latency + target.ipuLink.hopCycles - target.ipuLink.railCycles;
  return {{}, from, to, bytesPerSecond, latency, std::max(onward, 0_cycles)};
}

}  // namespace

Topology::Topology(const Target& target, std::int64_t ipus)
    : racks_(ceilDiv(ipus, target.gatewayLink.ipusPerRack)),
      ipusPerRack_(std::min(ipus, target.gatewayLink.ipusPerRack)),
      ipusPerGateway_(target.gatewayLink.ipus) {
  // IPUs that the program does not use are switches, as far as routes go.
  std::vector<std::string> switches;
  std::map<ListedLink::End, std::int64_t> numbers;
  const auto numberOf = [&](const ListedLink::End& end) {
    const auto* const ipu = std::get_if<std::int64_t>(&end);
    if (ipu != nullptr && *ipu < ipusPerRack_) return *ipu;
    if (ipu != nullptr && racks_ > 1 && target.ipuLink.isListed()) {
      throw Error(
          "ipu_link.topology lists the links of one rack, but has IPU {}; raise gateway_link.ipus_per_rack, "
          "which is {}",
          *ipu, ipusPerRack_);
    }
    const auto [entry, isNew] = numbers.try_emplace(end, ipusPerRack_ + std::ssize(switches));
    if (isNew) switches.push_back(ipu != nullptr ? fmt::format("idle IPU {}", *ipu) : std::get<std::string>(end));
    return entry->second;
  };
  std::vector<Link> ofOneRack;
  for (const ListedLink& listed : linksOfRack(target, ipusPerRack_)) {
    const std::int64_t one = numberOf(listed.one), other = numberOf(listed.other);
    for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
      ofOneRack.push_back(linkBetween(target, from, to, listed.bytesPerSecond.value_or(target.ipuLink.bytesPerSecond),
                                      listed.latency.value_or(target.ipuLink.railCycles)));
    }
  }
  nodesPerRack_ = ipusPerRack_ + std::ssize(switches);
  findRoutes(ofOneRack);
  addRacks(switches, ofOneRack);
  if (racks_ > 1) addGateways(target);
  nameLinks();
}

void Topology::findRoutes(const std::vector<Link>& ofOneRack) {
  std::vector<Ints> leaving(nodesPerRack_);
  for (const Link& link : ofOneRack) {
    leaving[link.from].push_back(std::ssize(farEnds_));
    farEnds_.push_back(link.to);
  }
  nextLink_.resize(ipusPerRack_ * nodesPerRack_);
  Ints nearer;
  for (const std::int64_t to : range(ipusPerRack_)) {
    // Breadth first from the receiver, since every link has a twin that goes the other way.
    Ints hops(nodesPerRack_, -1), reached{to};
    hops[to] = 0;
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const std::int64_t node = reached[next];
      nearer.clear();
      for (const std::int64_t link : leaving[node]) {
        if (std::int64_t& beyond = hops[farEnds_[link]]; beyond < 0) {
          beyond = hops[node] + 1;
          reached.push_back(farEnds_[link]);
        } else if (beyond < hops[node] && (nearer.empty() || ofOneRack[link].latency == ofOneRack[nearer[0]].latency)) {
          nearer.push_back(link);
        }
      }
      // Links that serve equally well take turns by receiver.
      if (node != to) nextLink_[to * nodesPerRack_ + node] = static_cast<std::int32_t>(nearer[to % nearer.size()]);
    }
    if (const std::int64_t apart = std::ranges::find(hops, -1) - hops.begin(); apart < ipusPerRack_) {
      throw Error("ipu_link.topology has no route from IPU {} to IPU {}; its links must join IPUs 0 to {}", to, apart,
                  ipusPerRack_ - 1);
    }
  }
}

void Topology::addRacks(const std::vector<std::string>& switches, const std::vector<Link>& ofOneRack) {
  for (const std::int64_t ipu : range(racks_ * ipusPerRack_)) {
    nodes_.push_back({fmt::format("IPU {}", ipu), ipu / ipusPerRack_});
  }
  for (const std::int64_t rack : range(racks_)) {
    const std::int64_t firstSwitch = std::ssize(nodes_);
    for (const std::string& name : switches) nodes_.push_back({name, rack});
    for (Link link : ofOneRack) {
      for (std::int64_t* const node : {&link.from, &link.to}) {
        *node += *node < ipusPerRack_ ? rack * ipusPerRack_ : firstSwitch - ipusPerRack_;
      }
      links_.push_back(std::move(link));
    }
  }
}

/// Each gateway has a link to the next rack's, and then one to the rack before. Two racks are joined by both.
void Topology::addGateways(const Target& target) {
  const std::int64_t first = std::ssize(nodes_), places = ceilDiv(ipusPerRack_, ipusPerGateway_);
  for (const std::int64_t gateway : range(racks_ * places)) {
    nodes_.push_back({fmt::format("gateway {}", gateway), gateway / places});
    for (const std::int64_t onwards : {std::int64_t{1}, racks_ - 1}) {
      links_.push_back(linkBetween(target, first + gateway, first + (gateway + onwards * places) % (racks_ * places),
                                   target.gatewayLink.bytesPerSecond, target.gatewayLink.latencyCycles));
    }
  }
}

void Topology::nameLinks() {
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts;
  for (Link& link : links_) {
    const std::int64_t count = ++counts[{link.from, link.to}];
    link.name = fmt::format("link{}to{}{}", link.from, link.to, count > 1 ? fmt::format("_{}", count) : "");
  }
}

Ints Topology::route(std::int64_t from, std::int64_t to) const {
  Ints route;
  const std::int64_t linksPerRack = std::ssize(farEnds_), place = to % ipusPerRack_, gateway = place / ipusPerGateway_;
  std::int64_t rack = from / ipusPerRack_, node = from % ipusPerRack_;
  const std::int64_t ahead = (to / ipusPerRack_ - rack + racks_) % racks_;
  while (ahead == 0 ? node != place : node >= ipusPerRack_ || node / ipusPerGateway_ != gateway) {
    const std::int64_t link = nextLink_[place * nodesPerRack_ + node];
    route.push_back(rack * linksPerRack + link);
    node = farEnds_[link];
  }
  const bool goesBack = 2 * ahead == racks_ ? to % 2 == 1 : 2 * ahead > racks_;
  for (; rack != to / ipusPerRack_; rack = (rack + (goesBack ? racks_ - 1 : 1)) % racks_) {
    const std::int64_t leaves = rack * ceilDiv(ipusPerRack_, ipusPerGateway_) + gateway;
    route.push_back(racks_ * linksPerRack + 2 * leaves + (goesBack ? 1 : 0));
  }
  return route;
}

Cycles Topology::latencyOf(const Ints& route) const {
  Cycles latency;
  for (const std::int64_t link : route) latency += link == route[0] ? links_[link].latency : links_[link].onwardLatency;
  return latency;
}

}  // namespace tilestep::emu
