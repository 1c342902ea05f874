#include "emu/extensions.h"

#include "emu/lower/strategies.h"
#include "emu/machine/modules.h"

namespace tilestep::emu {
namespace {

bool addStrategies(const Library& library) {
  const auto list = library.find<decltype(tilestepStrategies)>("tilestepStrategies");
  const auto builtFor = library.find<decltype(tilestepStrategiesVersion)>("tilestepStrategiesVersion");
  if (list == nullptr || builtFor == nullptr) return false;
  if (builtFor() != strategiesVersion) throw Error("{} was built with another Tilestep; build it again", library.path);
  Strategies strategies;
  list(strategies);
  for (auto& [name, algorithm] : strategies.algorithms) registerCollectiveAlgorithm(name, std::move(algorithm));
  for (auto& [name, schedule] : strategies.schedules) registerExchangeSchedule(name, std::move(schedule));
  return true;
}

}  // namespace

void loadModules(const std::string& path) {
  const Library library(path, "modules");
  const bool hasModules = addModules(library), hasStrategies = addStrategies(library);
  if (!hasModules && !hasStrategies) {
    throw Error(
        "{} defines neither tilestepModules of <tilestep/platform.h> nor tilestepStrategies of <tilestep/strategies.h>",
        path);
  }
}

}  // namespace tilestep::emu
