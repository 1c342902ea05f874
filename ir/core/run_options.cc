#include "ir/core/run_options.h"

namespace tilestep {
namespace {

const std::vector<std::string> backendNames{"interp", "emu", "check"};
const std::vector<std::string> strategyNames{"just-in-time", "overlap-inner-loop", "overlap-loops"};
const std::vector<std::string> precisionNames{"float32", "float16", "bfloat16", "float8"};
const std::vector<std::string> optimizerNames{"sgd", "adam", "lamb"};

}  // namespace

std::string_view nameOf(Backend backend) { return backendNames[static_cast<std::size_t>(backend)]; }
std::string_view nameOf(Strategy strategy) { return strategyNames[static_cast<std::size_t>(strategy)]; }
std::string_view nameOf(Precision precision) { return precisionNames[static_cast<std::size_t>(precision)]; }
std::string_view nameOf(OptimizerKind optimizer) { return optimizerNames[static_cast<std::size_t>(optimizer)]; }

}  // namespace tilestep
