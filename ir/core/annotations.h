#pragma once

#include <optional>

#include "ir/core/attributes.h"

namespace tilestep {

/// What becomes of a forward op's results until the backward pass needs them. The numbers are PopART's.
enum class Retention : std::uint8_t { Checkpoint = 1, Recompute = 2 };

enum class TileSet : std::uint8_t { Compute, Io };

/// Where a user wants a tensor to be kept.
struct TensorLocation {
  /// The replicas that share out a sharded tensor. The numbers are PopART's.
  enum class Domain : std::uint8_t { All, Consecutive, Orthogonal, Ungrouped };

  bool isOffChip = false;
  TileSet loadTileSet = TileSet::Compute;     ///< Runs its loads, stores and gathers.
  TileSet storageTileSet = TileSet::Compute;  ///< Holds it if it is on the chip, and runs its update.
  bool isSharded = false;
  Domain domain = Domain::All;
  std::int64_t domainSize = 0;  ///< Of Consecutive and Orthogonal groups.

  /// To and from the fields as six numbers, which is how a model holds them. Throws for bad ones.
  static TensorLocation fromInts(const Ints& numbers);
  Ints toInts() const;

  bool operator==(const TensorLocation&) const = default;
};

/// A matrix product [M,K] x [K,N] that is cut into products which run in turn.
struct Serialization {
  enum class Axis : std::uint8_t { Rows, Inner, Columns };

  Axis axis = Axis::Rows;
  std::int64_t parts = 1;
  bool keepsPrecision = false;  ///< Parts that are summed have the accumulator type, and are rounded once.

  bool operator==(const Serialization&) const = default;
};

/// What a user asked of one op. Whatever is unset follows the program's options.
struct Annotations {
  std::optional<Partials> partials;
  std::optional<double> memoryProportion;  ///< Of a tile, for the op's temporaries.
  std::optional<Retention> retention;
  std::optional<std::int64_t> executionPhase;
  std::optional<TensorLocation> location;  ///< Of the op's results.
  std::optional<Serialization> serialization;
  std::optional<std::int64_t> batchSlice;  ///< The part of a serialised micro-batch that the op works on.

  /// These, with `weaker` for what they leave unset.
  Annotations over(const Annotations& weaker) const;

  /// Sets the one that a saved program, or PopXL, calls `name`. False if there is none; throws for a bad value.
  bool set(std::string_view name, const Attribute& value);
  /// By those names.
  Attributes named() const;

  bool operator==(const Annotations&) const = default;
};

}  // namespace tilestep
