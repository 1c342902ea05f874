#pragma once

// The options that trade cycles for memory. docs/fitting.md says what each does.

#include <map>
#include <string>

#include "ir/core/annotations.h"

namespace tilestep::passes {

/// Where one class of tensors is kept.
struct LocationSettings {
  TensorLocation location;
  std::int64_t fewestOffChip = 2;     ///< Elements. A smaller tensor stays on the compute tiles, whole...
  std::int64_t fewestSharded = 8192;  ///< ...and one smaller than this is not sharded.
  bool preloads = true;  ///< With execution phases, it is loaded in the phase before the one that needs it.
};

struct Locations {
  LocationSettings activations;  ///< Whatever is computed, gradients included.
  LocationSettings weights;      ///< Only variables move, and no constants.
  LocationSettings optimizerState{.preloads = false};
  LocationSettings accumulators;
  std::map<std::string, TensorLocation> overrides;  ///< By name. They know no thresholds.
  bool hasIoTiles = false;                          ///< Without any, every tile set is Compute.
};

/// The order within an execution phase.
enum class PhaseSchedule : std::uint8_t {
  Interleaving,      ///< Each update and store as early as it can be, so that little is live.
  Batch,             ///< Compute, then all loads, collectives, updates and stores.
  BatchClusteredIo,  ///< The same, but the loads come first, together with the stores of the phase before.
};

/// Cuts a micro-batch in time, so that only the tensors of a few phases need be on the chip. A pipeline has none.
struct ExecutionPhases {
  std::int64_t count = 0;  ///< Of the forward pass. Below 2 there are none.
  PhaseSchedule schedule = PhaseSchedule::Interleaving;
};

/// Runs a micro-batch in slices of its first axis.
struct BatchSerialization {
  std::int64_t factor = 0;  ///< Below 2 it runs whole.
  /// Whether all slices finish, and are joined, before any goes on to another IPU, execution phase or stage.
  bool joinsAtIpus = true;
  bool joinsAtPhases = true;
  bool joinsAtStages = true;
  bool movesSlices = false;  ///< An activation that is off the chip is loaded a slice at a time...
  bool overlaps = false;     ///< ...and while the slice before it computes.
};

struct CollectiveMerging {
  bool reorders = false;  ///< Makes neighbours of collectives that could be one. The others merge such neighbours.
  bool allReduces = false;
  bool reduceScatters = false;
  bool allGathers = false;
};

}  // namespace tilestep::passes
