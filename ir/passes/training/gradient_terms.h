#pragma once

#include <vector>

#include "ir/passes/editing.h"

namespace tilestep::passes {

/// A part of a weight's gradient that can be accumulated by itself. Its value has the weight's axes.
struct GradientTerm {
  enum class Kind : std::uint8_t {
    Whole,
    Slice,  ///< The part of `axis` from `start` on.
    Rows,   ///< Entry i along `axis` belongs to entry `indices`[i] of the weight.
  };

  Value value;
  const Op* after = nullptr;  ///< The op that completes it.
  OpContext context;          ///< When it is on the weight's IPU.
  Kind kind = Kind::Whole;
  std::int64_t axis = 0;
  std::int64_t start = 0;
  Value indices;
};

struct TermSearch {
  bool findsSlices = true;
  bool findsRows = true;
  bool splitsEverySum = false;  ///< Otherwise whole terms that arise in one stage and phase stay summed.
};

/// Takes a gradient apart, so that its terms need not wait for each other, nor be spread out to the weight's size.
/// `naming` is the op that gives the gradient its name. The slices among the terms, if any, all cut one axis alike.
std::vector<GradientTerm> termsOf(Insertion& body, const Op& naming, std::int64_t ipu, TermSearch search);

}  // namespace tilestep::passes
