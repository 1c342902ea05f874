#pragma once

#include "emu/device/device_program.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

/// Everything about a run that is known before it starts. `program` holds only primitives.
DeviceProgram lower(const Program& program, const Target& target, const RunOptions& options);

// The stages of that after steps are emitted, in order.

/// Lets elementwise steps join the products before them.
void joinSteps(DeviceProgram& device);
/// Fills in each step's cycles, per-tile tables and summary, and the start of each transfer within its exchange.
void timeSteps(DeviceProgram& device);
/// Gives every buffer an address, whether or not all fit, and records the memory that each tile needs.
void allocate(DeviceProgram& device);
/// Marks the steps that branches depend on. Throws if one depends on the host's data, which a timing-only run lacks.
void markControlSteps(DeviceProgram& device);
/// Completes DeviceProgram::description.
void describe(DeviceProgram& device);

/// Throws OutOfMemory if a tile needs more than it has.
void checkFits(const DeviceProgram& device);

}  // namespace tilestep::emu
