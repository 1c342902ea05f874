#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "emu/machine/chips.h"

namespace tilestep::emu {

/// The links of the topology, as channels. It carries out link exchanges.
class LinkNetwork {
 public:
  LinkNetwork(Run& run, Chips& chips);
  LinkNetwork(const LinkNetwork&) = delete;
  LinkNetwork& operator=(const LinkNetwork&) = delete;
  ~LinkNetwork();

  void start(Order& order);

  /// By link; none if the program has no link exchange.
  const std::vector<std::unique_ptr<Channel>>& channels() const { return channels_; }
  /// Tells the recorders what each link has carried.
  void reportLoads() const;
  void describe(Snapshot& snapshot);

 private:
  struct Route {
    Ints links;
    std::vector<Channel*> channels;
    Cycles latency;
  };

  const Route& routeOf(const Consignment& consignment);
  void move(Order& order);
  /// Returns the latency of its route.
  Cycles ship(Order& order, const Consignment& consignment);

  Run& run_;
  Chips& chips_;
  Mailboxes inboxes_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<traces::LinkLoad> loads_;
  std::unordered_map<std::int64_t, Route> routes_;  ///< By pair of IPUs.
};

}  // namespace tilestep::emu
