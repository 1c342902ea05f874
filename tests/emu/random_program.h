#pragma once

#include "emu/target/target.h"
#include "ir/core/program.h"

namespace tilestep::test {

struct RandomProgramOptions {
  DType dtype = DType::Int32;
  std::int64_t ops = 12;
  /// Adds variables, remote buffers, calls, loops and branches, and whatever the next three allow.
  bool withState = false;
  std::int64_t ipus = 1;
  std::int64_t replicas = 1;
  bool withIoTiles = false;
  bool mostlyNested = false;    ///< Makes half of the ops calls, loops and branches.
  std::int64_t batches = 1;     ///< The trips of a loop around it all.
  std::int64_t tripFactor = 1;  ///< Lengthens the outermost loops within that.
};

/// A program of primitives on awkward shapes. Its branches depend on counters alone.
Program randomProgram(unsigned seed, const RandomProgramOptions& options);

/// A small chip that still has rows and columns.
emu::Target smallChip();
/// Small chips with any topology, algorithm and schedule, in racks of any size.
emu::Target randomMachine(unsigned seed);

}  // namespace tilestep::test
