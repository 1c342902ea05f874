#pragma once

// Running error analysis: beside each value, how far another correct computation of it may lie, element by element.
// docs/checking.md states the rules for users.

#include <optional>
#include <vector>

#include "interp/walk.h"
#include "ir/core/run_options.h"

namespace tilestep {

/// How the values under test may have been computed.
struct Leeway {
  Partials partials = Partials::Float;  ///< Of float16 products that do not say.
  bool stochasticRounding = false;
  /// By another runtime, which may work out an op by any of its usual formulas, and round to the op's dtype all along.
  /// The emulator does each op's own steps, and so can differ only in sums and library functions.
  bool isForeign = false;
  /// Without rounding each result to its dtype. The estimates' values are then float64.
  bool skipsRoundings = false;

  static Leeway of(const RunOptions& options) { return {options.partials, options.stochasticRounding}; }
};

struct Estimate {
  Tensor value;
  /// Float64, of the value's shape: the root of the squares of the most that each rounding so far can have done to an
  /// element. Unset for a value that must come out exactly.
  std::optional<Tensor> slack;

  // These last only through the steps of one op, and only for a foreign runtime.
  DType working = DType::Float64;  ///< The coarsest float among the op's operands.
  std::optional<Tensor> terms;     ///< The magnitudes of an element's terms, were its differences multiplied out.
};

/// The results of an op that computes, without their slack.
std::vector<Tensor> valuesOf(const interp::Visit& at, const std::vector<Tensor>& operands, const Leeway& leeway);

std::vector<Estimate> estimate(const interp::Visit& at, const std::vector<Estimate>& operands, const Leeway& leeway);

/// Of floats that an op works out from its attributes, such as a window or the weights of a resize, as another runtime
/// may have them.
Estimate estimateOfTable(const Tensor& table);

/// Allows for one more rounding of the value, to `dtype`.
void addRounding(Estimate& estimate, DType dtype);

}  // namespace tilestep
