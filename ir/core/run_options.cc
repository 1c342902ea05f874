#include "ir/core/run_options.h"

namespace tilestep {
namespace {

const std::vector<std::string> backendNames{"interp", "emu", "check"};
const std::vector<std::string> strategyNames{"just-in-time", "overlap-inner-loop", "overlap-loops"};

}  // namespace

std::string_view nameOf(Backend backend) { return backendNames[static_cast<std::size_t>(backend)]; }
std::string_view nameOf(Strategy strategy) { return strategyNames[static_cast<std::size_t>(strategy)]; }

}  // namespace tilestep
