#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tilestep/compare.h"
#include "tilestep/session.h"

namespace tilestep {

struct CheckOptions {
  /// Values from another runtime or from hardware, by name, to check in place of the emulator's.
  std::optional<Tensors> against;
  /// Also measures each op and each output against the interpreter in double precision.
  bool float64 = false;
  /// Replaces the bounds that each element gets from its own terms.
  std::optional<Tolerance> tolerance;
  /// Fills in CheckResult::culprit, which takes one more run.
  bool keepsCulprit = false;
};

/// One computation of one of the model's values.
struct Site {
  std::string value;  ///< Empty for a step that has no name, as in a gradient.
  std::string op;     ///< Its type, name and source location.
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
  Tolerance tolerance;         ///< What the element that `own` describes was allowed.
  std::int64_t unbounded = 0;  ///< The elements that hang on a near tie, and so could be anything.
};

/// A value that its dtype cannot hold, although float64 can.
struct RangeLoss {
  Site site;
  bool overflows = false;          ///< Otherwise it underflows.
  std::int64_t elements = 0;       ///< Those that become infinite or zero.
  std::vector<std::string> ruins;  ///< The outputs that it ruins. None if a mask or a softmax absorbs it, say.
};

/// The op that a check points to, on the operands that it had in one micro-batch of one replica.
struct Culprit {
  Site site;
  /// A serialised ONNX model of the op's node, and of those before it whose results were not observed.
  std::string model;
  Tensors inputs;
  Tensors results;  ///< What the emulator or the dump made of them.
};

struct CheckResult {
  std::vector<ValueCheck> values;  ///< In the order in which they are computed.
  /// The first whose own error is out of tolerance.
  std::optional<ValueCheck> firstDifference;
  /// Values that were merged into others, or left out of the dump. An error in one shows in the first value that uses
  /// it.
  std::vector<std::string> unobserved;
  std::optional<Site> firstNan;
  std::optional<Site> firstInfinity;
  std::vector<std::string> nonFiniteOutputs;

  // With CheckOptions::against.
  std::vector<std::string> ignored;  ///< Weights, constants and the values of loops, which are not compared.
  bool dumpIsWider = false;          ///< It has digits that the model's dtypes do not.
  bool dumpSkipsRoundings = false;   ///< It is wider, or its runtime went on from values that it had not rounded.

  // With CheckOptions::float64.
  std::vector<ValueCheck> precisionLosses;         ///< The float values, the largest own normwise error first.
  std::map<std::string, Difference> outputErrors;  ///< Of each output's worst micro-batch.
  std::vector<RangeLoss> rangeLosses;              ///< In order, up to the third that ruins an output.

  /// The first difference, or else the first range loss that ruins an output, or else the source of an output's NaN
  /// or infinity.
  std::optional<Culprit> culprit;
};

/// Compares the emulator with the interpreter, value by value. Inputs that are not given are seeded random.
CheckResult check(const onnx::Model& model, const Tensors& inputs = {}, const SessionOptions& options = {},
                  const CheckOptions& checkOptions = {}, const Progress& progress = {});

std::string toString(const Site& site);
/// The verdict and what led to it, in a few lines for people.
std::string toString(const CheckResult& result);

}  // namespace tilestep
