#pragma once

#include "emu/device/device_program.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

/// Everything about a run that is known before it starts. `program` holds only primitives.
DeviceProgram lower(const Program& program, const Target& target, const RunOptions& options);

/// Whether a run is in the clocked mode, which waveforms imply.
inline bool ticks(const RunOptions& options) { return options.clocked || !options.vcd.empty(); }

/// Throws if the target names an exchange schedule or a collective algorithm that there is none of.
void checkChoices(const Target& target);

// The stages of that after steps are emitted.

/// Lets elementwise steps join the products before them.
void joinSteps(DeviceProgram& device);
/// Fills in each step's cycles, per-tile tables and summary, and the start of each transfer within its exchange.
void timeSteps(DeviceProgram& device);
/// Orders the steps, gives every buffer an address, whether or not all fit, and records what each tile needs.
void allocate(DeviceProgram& device);
/// The part of that which fills in DeviceProgram::code, once the steps have their order.
void countCode(DeviceProgram& device);
/// Marks the steps that branches depend on. Throws if one depends on the host's data, which a timing-only run lacks.
void markControlSteps(DeviceProgram& device);
/// Completes DeviceProgram::description.
void describe(DeviceProgram& device);

struct FullestTile {
  std::int64_t ipu = 0;
  std::int64_t tile = 0;
  Bytes bytes;
};
FullestTile fullestTileOf(const DeviceProgram& device);

/// Throws OutOfMemory if a tile, or streaming memory, needs more than it has.
void checkFits(const DeviceProgram& device);

}  // namespace tilestep::emu
