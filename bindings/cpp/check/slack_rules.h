#pragma once

// One rule for each family of primitives: what an op inherits from its operands' slack, and what it adds by rounding.

#include <algorithm>
#include <cmath>
#include <limits>

#include "bindings/cpp/check/estimate.h"
#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"

namespace tilestep {

/// The slack of an element that could have any value.
constexpr double unbounded = std::numeric_limits<double>::infinity();

/// One op on its operands, as a rule sees it. The tensors that it gives are float64.
class Application {
 public:
  Application(const interp::Visit& at, const std::vector<Estimate>& given, const Leeway& allowed,
              const std::vector<Tensor>& results);

  const Op& op;
  const std::vector<Estimate>& operands;
  const Leeway& leeway;
  const TensorType& type;  ///< Of the first result, as the program declares it.
  DType working = DType::Float64;

  /// Whether the result is only a step of the op that the user wrote.
  bool isStep() const { return !at_.graph[op.outputs[0]].probe; }
  bool isFromStep(std::size_t operand) const { return !at_.graph[op.inputs[operand]].probe; }
  DType dtypeOf(std::size_t operand) const;
  bool hasExactOperands() const;
  Tensor real(std::size_t operand) const { return operands[operand].value.converted(DType::Float64); }
  /// Zeros for an operand that is exact.
  Tensor slack(std::size_t operand) const;
  /// Before it overflowed, if it did.
  const Tensor& result(std::size_t index = 0) const;

  /// The most that one rounding to `dtype` changes a number, as a share of it.
  double roundoffOf(DType dtype) const;
  /// `inherited`, with `count` roundings of the result.
  Tensor rounded(const std::optional<Tensor>& inherited, double count = 1, std::size_t index = 0) const;

 private:
  const interp::Visit& at_;
  const std::vector<Tensor>& results_;
  mutable std::vector<Tensor> reals_;
};

/// Like std::hypot, but several times as fast, and less exact.
inline double combined(double lhs, double rhs) {
  const double larger = std::max(lhs, rhs), ratio = lhs == rhs ? 1 : std::min(lhs, rhs) / larger;
  return std::isnan(lhs + rhs) ? unbounded : larger * std::sqrt(1 + ratio * ratio);
}

inline Tensor combined(const std::optional<Tensor>& lhs, const Tensor& rhs) {
  return lhs ? mapped([](double a, double b) { return combined(a, b); }, *lhs, rhs) : rhs;
}

/// `x` at one end of what its slack allows: `direction` is 1 or -1.
Tensor shifted(const Tensor& x, const Tensor& slack, double direction);
/// The slack of a result that went to `lower` and `upper` when its operands were shifted.
Tensor slackBetween(const Tensor& result, const Tensor& lower, const Tensor& upper);

std::optional<Tensor> elementwiseSlack(const Application& call);
/// See Estimate::terms.
std::optional<Tensor> termsOf(const Application& call);

/// For a user's vertex: one for each result.
std::vector<Tensor> customSlack(const Application& call, const interp::Visit& at);

/// For every other primitive: one for each result, or none if they are exact.
std::vector<Tensor> structuredSlack(const Application& call);

}  // namespace tilestep
