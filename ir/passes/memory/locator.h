#pragma once

#include <optional>
#include <string>

#include "ir/passes/step.h"

namespace tilestep::passes {

/// Where a tensor is in the end kept.
struct Whereabouts {
  bool isOffChip = false;
  TileSet loadTileSet = TileSet::Compute;
  TileSet storageTileSet = TileSet::Compute;
  ReplicaGroups shards;  ///< Of size 1 if it is whole.
  bool preloads = false;

  bool isSharded() const { return shards.size > 1; }
  bool isDefault() const { return !isOffChip && !isSharded() && storageTileSet == TileSet::Compute; }
};

/// Applies the options' locations to single tensors: overrides first, then annotations, then classes and thresholds.
class Locator {
 public:
  /// What cannot be done as asked goes into the step's warnings.
  Locator(const StepOptions& options, Step& step) : options_(options), step_(step) {}

  /// Of a weight, or of optimizer state, which its name tells apart.
  Whereabouts ofVariable(const std::string& name, std::int64_t elements) const;
  Whereabouts ofActivation(const ValueInfo& value, const Op& producer) const;

  /// Whether the update of a weight loads or stores anything.
  bool updatesOffChip(const std::string& weight, std::int64_t elements) const;
  /// The tiles that update a weight: those that keep its optimizer state, or else the weight.
  TileSet updatingTilesOf(const std::string& weight, std::int64_t elements) const;

 private:
  Whereabouts settled(const TensorLocation& location, const LocationSettings& settings) const;
  ReplicaGroups shardsOf(const std::string& name, const TensorLocation& location, ReplicaGroups sharers) const;

  const StepOptions& options_;
  Step& step_;
};

/// Whether each of the `parts` lies within one of the groups of `whole`.
bool subdivides(ReplicaGroups parts, ReplicaGroups whole);

}  // namespace tilestep::passes
