#pragma once

// The arithmetic that PopART's optimizers and PopXL's updates have in common.

#include <optional>

#include "ir/core/emit.h"

namespace tilestep::ops {

/// A number or a value. Arithmetic on numbers, by 0 and by 1 emits nothing, so that equations can be written in full
/// and still cost only what their hyper-parameters need.
struct Term {
  Term(double number) : operand(number) {}  // NOLINT(google-explicit-constructor)
  explicit Term(Operand given) : operand(given) {}

  bool isNumber() const { return !operand.value; }
  bool is(double number) const { return isNumber() && operand.number == number; }

  Operand operand;
};

Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);

/// Keeps the share `decay` of `old`, and takes the rest from `x`.
Term movingAverage(Term old, Term x, Term decay);

struct Adam {
  /// Makes up for moments that began at zero.
  struct BiasCorrection {
    Value step;  ///< Counted from 1.
    Term beta1;
    Term beta2;
  };

  std::optional<BiasCorrection> correction;
  Term epsilon;
  bool isAdaMax = false;  ///< The second moment is the largest magnitude, not the mean square.

  /// What a weight moves against, given its moments and its `decay`, which is in the units of the result.
  Term update(Term m, Term v, Term decay) const;
};

/// LAMB's factor on the learning rate, from the sums of the squares of a weight and of its update.
Term trustRatio(Value weightSquares, Value updateSquares, std::optional<Term> maxWeightNorm);

}  // namespace tilestep::ops
