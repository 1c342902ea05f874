#include "tilestep/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/core/error.h"

namespace tilestep {
namespace {

const std::vector<std::string> backendNames{"interp", "emu", "check"};
const std::vector<std::string> strategyNames{"just-in-time", "overlap-inner-loop", "overlap-loops"};
const std::vector<std::string> partialsNames{"float", "half"};

template <class Enum>
Enum parseChoice(std::string_view what, std::string_view name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error("'{}' is not a {} ({}){}", name, what, fmt::join(names, ", "), didYouMean(name, names));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view nameOf(Backend backend) { return backendNames[static_cast<std::size_t>(backend)]; }
std::string_view nameOf(Strategy strategy) { return strategyNames[static_cast<std::size_t>(strategy)]; }
std::string_view nameOf(Partials partials) { return partialsNames[static_cast<std::size_t>(partials)]; }

Backend parseBackend(std::string_view name) { return parseChoice<Backend>("backend", name, backendNames); }
Strategy parseStrategy(std::string_view name) { return parseChoice<Strategy>("strategy", name, strategyNames); }
Partials parsePartials(std::string_view name) { return parseChoice<Partials>("type of partials", name, partialsNames); }

}  // namespace tilestep
