#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tilestep/compare.h"
#include "tilestep/session.h"

namespace tilestep {

struct CheckOptions {
  /// Values from another runtime or from hardware, by name, to check in place of the emulator's.
  std::optional<Tensors> against;
  /// Also measures each op against the interpreter in double precision.
  bool float64 = false;
  /// Replaces the default tolerances, which follow from each op's dtype and the length of its sums.
  std::optional<Tolerance> tolerance;
};

/// One computation of one of the model's values.
struct Site {
  std::string value;
  std::string op;  ///< Its type, name and source location.
  std::int64_t replica = 0;
  std::int64_t occurrence = 0;  ///< How many times the replica had computed it before, in earlier batches or trips.
};

/// A value under test, at its first occurrence that is out of tolerance, or else at its worst.
struct ValueCheck {
  Site site;
  /// From what the interpreter makes of the very operands that the op was given: the error that the op adds.
  Difference own;
  /// From the interpreter's own run: that, together with all that it inherited.
  Difference total;
  Tolerance tolerance;
};

struct CheckResult {
  std::vector<ValueCheck> values;  ///< In the order in which they are computed.
  /// The first whose own error is out of tolerance.
  std::optional<ValueCheck> firstDifference;
  /// Values that were fused, folded or left out of the dump. An error in one shows in the first value that uses it.
  std::vector<std::string> unobserved;
  std::optional<Site> firstNan;
  std::optional<Site> firstInfinity;
  /// With CheckOptions::float64: the float values against double precision, the largest own normwise error first.
  std::vector<ValueCheck> precisionLosses;
};

/// Compares the emulator with the interpreter, value by value. Inputs that are not given are seeded random.
CheckResult check(const onnx::Model& model, const Tensors& inputs = {}, const SessionOptions& options = {},
                  const CheckOptions& checkOptions = {}, const Progress& progress = {});

std::string toString(const Site& site);
/// The verdict and what led to it, in a few lines for people.
std::string toString(const CheckResult& result);

}  // namespace tilestep
