#include "bindings/cpp/compile.h"

#include "interp/interpreter.h"

namespace tilestep {

passes::Step compile(passes::Source source, const RunOptions& options, const passes::Watch& watch) {
  return passes::runPasses(std::move(source), options, interp::evaluate, watch);
}

}  // namespace tilestep
