#pragma once

#include "emu/emulator.h"
#include "emu/machine/hardware.h"

namespace tilestep::emu {

/// Builds the machine's modules in a fresh SystemC kernel, runs one entry point on them, and returns its length.
Cycles simulate(const DeviceProgram& device, Hardware& hardware, const EmulatorOptions& options, StepId entry,
                const RunHooks& hooks, const std::vector<traces::Recorder*>& recorders);

}  // namespace tilestep::emu
