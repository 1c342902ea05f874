#pragma once

#include "emu/machine/hardware.h"
#include "ir/core/engine.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

/// Builds the machine's modules in a fresh SystemC kernel, runs one entry point on them, and returns its length.
Cycles simulate(const DeviceProgram& device, Hardware& hardware, const RunOptions& options, StepId entry,
                const RunHooks& hooks, const std::vector<traces::Recorder*>& recorders);

}  // namespace tilestep::emu
