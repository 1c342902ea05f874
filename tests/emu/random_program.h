#pragma once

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
  bool mostlyNested = false;  ///< Makes half of the ops calls, loops and branches.
};

/// A program of primitives on awkward shapes. Its branches depend on counters alone.
Program randomProgram(unsigned seed, const RandomProgramOptions& options);

}  // namespace tilestep::test
