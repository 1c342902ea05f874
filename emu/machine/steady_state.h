#pragma once

#include <functional>
#include <map>
#include <optional>

#include "emu/machine/run.h"

namespace tilestep::emu {

/// Shortens the long loops of a timing-only run. Once the whole machine comes back to a state that it has been in, the
/// periods to come are counted and not simulated, which changes no cycle.
class SteadyState {
 public:
  /// `describe` puts every module in a snapshot.
  SteadyState(Run& run, std::function<void(Snapshot&)> describe);

  /// A tile group begins a trip of a loop, after which `tripsLeft` remain.
  void noteTrip(const void* group, const Step& loop, std::int64_t tripsLeft);

 private:
  /// The search for the period of one loop, at the start of each trip that one group makes, by Brent's method.
  struct Watch {
    const void* group = nullptr;
    bool isDue = false;
    std::optional<Snapshot> earlier;
    Cycles skippedEarlier;
    std::int64_t tripsSince = 0;
    std::int64_t longestPeriod = 1;
    std::int64_t periodsInARow = 0;
    std::vector<traces::Recorder::Repeater> repeaters;  ///< Since `earlier`.
  };

  void look(const Step& loop);
  void skip(const Watch& watch, const Snapshot& now, std::int64_t times);

  Run& run_;
  std::function<void(Snapshot&)> describe_;
  bool maySkip_;
  std::map<const Step*, Watch> watches_;
};

}  // namespace tilestep::emu
