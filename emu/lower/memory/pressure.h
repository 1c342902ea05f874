#pragma once

#include <map>

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// How full the tiles of one group are.
struct GroupPressure {
  std::int64_t tiles = 0;

  // Each on the tile that has the most of it.
  Bytes needed;       ///< Everything, with gaps.
  Bytes fixed;        ///< Stacks, code and what is always live.
  Bytes unevenness;   ///< What is always live, beyond an even share.
  Bytes mostLive;     ///< The other buffers, at any one step.
  Bytes mostCarried;  ///< Those of them that hold tensors, and are not one op's temporaries.

  Bytes leastCode;  ///< What each tile sets aside, whatever the plans.

  // On all its tiles together.
  Bytes weights;      ///< Variables and constants.
  Bytes activations;  ///< The most that are live at once.
  Bytes code;         ///< With stacks and vertex state.

  Bytes tensors() const { return weights + activations; }
};

/// On the fullest tile of a step's first group, beside what is always live.
struct StepPressure {
  Bytes before;  ///< Without the buffers that the step is the first to write.
  Bytes during;
};

struct MemoryPressure {
  std::map<Place, GroupPressure> groups;
  std::vector<StepPressure> steps;  ///< By step.
};

/// For a program that has its addresses.
MemoryPressure pressureOf(const DeviceProgram& device);

}  // namespace tilestep::emu
