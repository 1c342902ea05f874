#pragma once

#include "bindings/cpp/check/estimate.h"
#include "bindings/cpp/check/reference.h"
#include "emu/emulator.h"

namespace tilestep {

/// Runs the emulator, whose program was made from `reference`, with a referee beside it. The run is completed, and
/// then the first op that was wrong is thrown as a Disagreement. `host` is the emulator's HostSide.
void runChecked(emu::Emulator& emulator, Engine& host, const Reference& reference, const Leeway& leeway,
                const std::string& entry, const RunHooks& hooks);

}  // namespace tilestep
