#pragma once

#include <optional>

#include "ir/core/attributes.h"

namespace tilestep {

/// What becomes of a forward op's results until the backward pass needs them. The numbers are PopART's.
enum class Retention : std::uint8_t { Checkpoint = 1, Recompute = 2 };

/// What a user asked of one op. Whatever is unset follows the program's options.
struct Annotations {
  std::optional<Partials> partials;
  std::optional<double> memoryProportion;  ///< Of a tile, for the op's temporaries.
  std::optional<Retention> retention;
  std::optional<std::int64_t> executionPhase;

  /// These, with `weaker` for what they leave unset.
  Annotations over(const Annotations& weaker) const;

  /// Sets the one that a saved program, or PopXL, calls `name`. False if there is none; throws for a bad value.
  bool set(std::string_view name, const Attribute& value);
  /// By those names.
  Attributes named() const;

  bool operator==(const Annotations&) const = default;
};

}  // namespace tilestep
