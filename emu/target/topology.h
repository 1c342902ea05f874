#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "emu/target/target.h"
#include "ir/numerics/shape.h"

namespace tilestep::emu {

/// An entry of `ipu_link.topology` as a list. It joins its ends in both directions.
struct ListedLink {
  using End = std::variant<std::int64_t, std::string>;  ///< An IPU of the rack, or the name of a switch.

  End one;
  End other;
  std::optional<double> bytesPerSecond;
  std::optional<Cycles> latency;
};

/// The links in the text of a TOML array. Throws, naming the entry at fault.
std::vector<ListedLink> parseLinks(std::string_view text);
/// Text that parseLinks reads back as `links`.
std::string toToml(const std::vector<ListedLink>& links);

/// What the links of a system join. The IPUs come first, by their numbers; switches and gateways follow.
struct Node {
  std::string name;
  std::int64_t rack = 0;
};

/// One direction of a link between two nodes.
struct Link {
  std::string name;
  std::int64_t from = 0;
  std::int64_t to = 0;
  double bytesPerSecond = 0;
  Cycles latency;        ///< As the first link of a route.
  Cycles onwardLatency;  ///< As a later one.
};

/// The links of a system, and the routes over them. All racks are wired alike. The gateways at the same place in each
/// rack form a ring.
class Topology {
 public:
  Topology() = default;
  /// Throws if a list of links does not join all `ipus` IPUs.
  Topology(const Target& target, std::int64_t ipus);

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Link>& links() const { return links_; }
  /// In a system of one rack, all its IPUs.
  std::int64_t ipusPerRack() const { return ipusPerRack_; }
  std::int64_t racks() const { return racks_; }

  /// The numbers of the links from one IPU to another. Within a rack they are the fewest there can be. Bytes for
  /// another rack go to the receiver's place in their own, and then the shorter way round that place's gateways.
  Ints route(std::int64_t from, std::int64_t to) const;
  Cycles latencyOf(const Ints& route) const;

 private:
  void addRacks(const std::vector<std::string>& switches, const std::vector<Link>& ofOneRack);
  void addGateways(const Target& target);
  void findRoutes(const std::vector<Link>& ofOneRack);
  void nameLinks();

  std::vector<Node> nodes_;
  std::vector<Link> links_;
  std::int64_t racks_ = 1;
  std::int64_t ipusPerRack_ = 1;
  std::int64_t ipusPerGateway_ = 1;

  // These number nodes and links within a rack.
  std::int64_t nodesPerRack_ = 1;
  Ints farEnds_;                        ///< By link.
  std::vector<std::int32_t> nextLink_;  ///< By the IPU to reach, and then by the node to leave.
};

}  // namespace tilestep::emu
