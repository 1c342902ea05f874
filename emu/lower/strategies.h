#pragma once

// Collective algorithms and exchange schedules of your own. docs/platform.md has the rules.

#include <map>
#include <string>

#include "emu/lower/collectives/algorithm.h"
#include "emu/lower/exchange/timetable.h"

namespace tilestep {

struct Strategies {
  std::map<std::string, emu::CollectiveAlgorithm> algorithms;
  std::map<std::string, emu::ExchangeSchedule> schedules;
};

/// Changes whenever the types that these use do.
constexpr int strategiesVersion = 1;

}  // namespace tilestep

extern "C" {

/// Define this in a shared library, for Python's tilestep.load_modules to call. It adds the library's strategies.
[[gnu::visibility("default")]] void tilestepStrategies(tilestep::Strategies& strategies);

/// Tells that function which Tilestep the library was built with.
[[gnu::visibility("default"), gnu::used]] inline int tilestepStrategiesVersion() { return tilestep::strategiesVersion; }
}
