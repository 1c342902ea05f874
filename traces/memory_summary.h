#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "traces/profile.h"

namespace tilestep::traces {

/// The fullest tile at its fullest. The error for a program that does not fit, and every report, tell this.
struct MemoryPeak {
  struct Tensor {
    std::string name;
    std::int64_t bytes = 0;
  };

  std::int64_t position = 0;  ///< In StaticProgram::liveness: the first at which the most is live.
  std::string step;           ///< Empty if the program has none.
  // These four add up to all that the tile needs.
  std::int64_t tensorBytes = 0;
  std::int64_t codeBytes = 0;       ///< With vertex state and stacks.
  std::int64_t laterCallBytes = 0;  ///< Liveness has a called graph at its first call. More may be live at another.
  std::int64_t gapBytes = 0;        ///< Between buffers, each of which has one address on all its tiles.
  std::vector<Tensor> largest;      ///< A few of those that are live, largest first.
};

struct MemorySummary {
  std::int64_t maxTileBytes = 0;  ///< Including gaps.
  std::int64_t meanTileBytes = 0;
  std::int64_t fullestIpu = 0;
  std::int64_t fullestTile = 0;
  std::int64_t tilesOverCapacity = 0;  ///< Of a replica.
  std::int64_t offChipBytes = 0;       ///< Of a replica.
  MemoryPeak peak;
};

MemorySummary summariseMemory(const StaticProgram& program);

}  // namespace tilestep::traces
