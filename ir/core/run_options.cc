#include "ir/core/run_options.h"

#include "ir/base/error.h"

namespace tilestep {
namespace {

const std::vector<std::string> backendNames{"interp", "emu", "check"};
const std::vector<std::string> strategyNames{"just-in-time", "overlap-inner-loop", "overlap-loops"};

}  // namespace

std::string_view nameOf(Backend backend) { return backendNames[static_cast<std::size_t>(backend)]; }
std::string_view nameOf(Strategy strategy) { return strategyNames[static_cast<std::size_t>(strategy)]; }

Backend parseBackend(std::string_view name) {
  return static_cast<Backend>(positionOfChoice("backend", name, backendNames));
}
Strategy parseStrategy(std::string_view name) {
  return static_cast<Strategy>(positionOfChoice("strategy", name, strategyNames));
}

}  // namespace tilestep
