#pragma once

#include <map>
#include <optional>
#include <set>

#include "ir/core/engine.h"
#include "ir/passes/editing.h"

namespace tilestep {

/// Watches one run for the first op that makes a NaN or an infinity out of finite operands.
class FloatChecks {
 public:
  /// `reference` has the probes that `engine` shows.
  FloatChecks(const Program& reference, Engine& engine);

  /// Hooks that throw an Error which names that op. `hooks` must outlive them.
  RunHooks watching(const RunHooks& hooks);

 private:
  using Site = std::pair<GraphId, ValueId>;

  void see(ProbeId probe, std::int64_t replica, const Tensor& value);
  /// Whether a value has had a NaN or an infinity, or follows from one that has without having been seen itself.
  bool isTainted(Site site, std::int64_t replica);
  bool hasTaintedOperand(GraphId graph, const Op& op, std::int64_t replica);
  const Op* producerOf(Site site) const { return flows_.at(site.first).producerOf(site.second); }

  const Program& reference_;
  Engine& engine_;
  std::map<GraphId, passes::Dataflow> flows_;
  std::map<ProbeId, Site> sites_;
  std::multimap<GraphId, std::pair<GraphId, const Op*>> callers_;
  std::map<std::pair<Site, std::int64_t>, bool> tainted_;  ///< By replica too, once it is known.
  std::set<std::pair<Site, std::int64_t>> searched_;       ///< For the causes of the latest fault.
  std::map<StreamId, bool> taintedStreams_;
};

}  // namespace tilestep
