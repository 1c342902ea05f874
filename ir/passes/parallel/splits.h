#pragma once

// How each primitive divides over the members of a team.

#include <optional>

#include "ir/core/builder.h"

namespace tilestep::passes {

/// Each run of `period` elements along `axis` is cut into equal parts, one for each member. The period is shorter than
/// the axis where that holds several things, such as queries, keys and values, or the heads of several sequences.
struct Split {
  std::int64_t axis = 0;
  std::int64_t period = 0;

  /// As Shards counts them.
  std::int64_t rowsOf(const Shape& shape) const;
  auto operator<=>(const Split&) const = default;
};

/// A way to do an op in parts, with nothing exchanged before it.
struct Division {
  std::vector<std::optional<Split>> operands;  ///< Unset for one that every member needs whole.
  std::optional<Split> results;                ///< Unset if the members' results are still to be combined.
};

class Divider {
 public:
  Divider(const Graph& graph, std::int64_t members) : graph_(graph), members_(members) {}

  /// The division of an op that has this split of one operand, or of its results, if there is one.
  std::optional<Division> fromOperand(const Op& op, std::size_t operand, Split split) const;
  std::optional<Division> fromResults(const Op& op, Split split) const;

  /// Emits a member's share of the op, and the all-reduce that completes it if it needs one.
  Values emit(Builder& builder, const Op& op, const Division& division, const Values& inputs) const;

 private:
  std::vector<Division> divisionsOf(const Op& op, std::int64_t period) const;
  std::optional<Split> reshaped(Split split, ValueId from, ValueId to) const;
  Value emitPartialSums(Builder& builder, const Op& op, const Values& inputs) const;

  const Graph& graph_;
  std::int64_t members_;
};

}  // namespace tilestep::passes
