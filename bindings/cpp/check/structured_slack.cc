#include <functional>

#include "bindings/cpp/check/slack_rules.h"
#include "interp/kernels.h"
#include "ir/numerics/reduce.h"

namespace tilestep {
namespace {

using enum OpKind;
using Tensors = std::vector<Tensor>;

Tensor squares(const Tensor& x) {
  return mapped([](double value) { return value * value; }, x);
}

Tensor roots(const Tensor& x) {
  return mapped([](double value) { return std::sqrt(value); }, x);
}

Tensor magnitudes(const Tensor& x) { return interp::elementwise(Abs, {x}, x.type()); }

bool isIndexed(OpKind kind) { return kind == Gather || kind == Scatter; }

/// The op once more, on other numbers but at the same indices.
Tensors rerun(const Application& call, const std::function<Tensor(std::size_t operand)>& numbersFor,
              std::optional<OpKind> combiner = {}) {
  Op op = call.op;
  if (combiner) op.attributes.set("combiner", std::string(nameOf(*combiner)));
  if (op.kind == Pad) op.attributes.set("value", Tensor::scalar(DType::Float64, 0));
  Tensors operands;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    operands.push_back(isIndexed(op.kind) && i == 1 ? call.operands[i].value : numbersFor(i));
  }
  return interp::compute(op, operands, {DType::Float64, call.type.shape});
}

/// How a sum is accumulated.
struct Summation {
  double roundoff;
  double underflow;  ///< Of one term.
  double longestRun = longestRunningSum;

  /// The slack of `steps` additions in any order, whose terms' magnitudes add up to `all`, and whose partial sums
  /// stay within `largestPartial`.
  double slack(double steps, double sum, double all, double largestPartial) const {
    // Each addition errs by a share of a partial sum, at random. The factor makes the bound six standard deviations
    // in the worst order. The extra steps are for the products, and for sums too short for averages to hold.
    constexpr double randomWalk = 1.5 / margin, extraSteps = 3;
    // Like terms err alike, by up to a third of a rounding of the sum for each. Terms of mixed signs are not alike.
    // A sum that drifts further than this has stalled, which is not excused.
    constexpr double largestDrift = 1.0 / 16;
    const double drift =
        all == 0 ? 0 : std::min(std::min(steps, longestRun) * roundoff / 3, largestDrift) * sum / all * sum;
    return (std::sqrt(steps) + extraSteps) * (randomWalk * roundoff * largestPartial + underflow) + drift / margin;
  }

  /// No partial sum exceeds the sum of the positive terms, or that of the negative ones.
  static double largestPartial(double sum, double all) { return (all + std::abs(sum)) / 2; }
};

Summation summationIn(const Application& call, DType accumulator) {
  return {call.roundoffOf(accumulator), underflowErrorOf(accumulator)};
}

/// Dot and Conv.
class ProductSlack {
 public:
  explicit ProductSlack(const Application& call) : call_(call), scale_(std::abs(call.op.attributes.real("scale", 1))) {}

  std::optional<Tensor> total() const {
    if (!isFloat(call_.type.dtype)) return inherited();
    return call_.rounded(combined(inherited(), own()));
  }

 private:
  /// The sums of products of these in place of the operands, without scale and addend.
  Tensor contract(const Tensor& lhs, const Tensor& rhs) const {
    Op op = call_.op;
    op.attributes.erase("scale");
    return interp::compute(op, {lhs, rhs}, {lhs.dtype(), call_.type.shape})[0].converted(DType::Float64);
  }

  bool hasAddend() const { return call_.operands.size() > 2; }

  std::optional<Tensor> inherited() const {
    std::optional<Tensor> slack;
    const auto add = [&](const Tensor& lhs, const Tensor& rhs) {
      const auto scaledRoot = [this](double variance) { return scale_ * std::sqrt(variance); };
      slack = combined(slack, mapped(scaledRoot, contract(squares(lhs), squares(rhs))));
    };
    if (call_.operands[0].slack) add(call_.slack(0), call_.real(1));
    if (call_.operands[1].slack) add(call_.real(0), call_.slack(1));
    if (hasAddend() && call_.operands[2].slack) slack = combined(slack, call_.slack(2).broadcastTo(call_.type.shape));
    return slack;
  }

  Tensor own() const {
    const DType dtype = call_.dtypeOf(0);
    const Tensor lhs = call_.operands[0].value.converted(accumulatorOf(dtype));
    const Tensor rhs = call_.operands[1].value.converted(accumulatorOf(dtype));
    const double terms = call_.op.kind == Dot ? lhs.shape()[2] : rhs.elements() / rhs.shape()[0];
    const Tensor addend = hasAddend() ? call_.real(2) : Tensor::scalar(DType::Float64, 0);
    const Tensor addends = addend.broadcastTo(call_.type.shape);
    const Tensor all = mapped([this](double products, double more) { return scale_ * products + std::abs(more); },
                              contract(magnitudes(lhs), magnitudes(rhs)), addends);

    if (dtype != DType::Float16 ||
        call_.op.context.annotations.partials.value_or(call_.leeway.partials) == Partials::Float) {
      // A runtime that adds the addend as an op of its own has first rounded the products' sum.
      const double early = hasAddend() && call_.leeway.isForeign ? call_.roundoffOf(call_.working) : 0;
      const auto slack = [=, summation = summationIn(call_, lhs.dtype())](double sum, double whole, double more) {
        return summation.slack(terms, sum, whole, Summation::largestPartial(sum, whole)) + early * std::abs(sum - more);
      };
      return mapped(slack, call_.result(), all, addends);
    }
    // The matrix unit rounds once for this many products. In float16 the worst order of a long sum would excuse
    // anything, so partial sums are taken to stray from the sum by no more than a few times the terms' norm.
    constexpr double productsPerRounding = 16, norms = 8;
    Summation summation = summationIn(call_, dtype);
    summation.underflow *= std::max(scale_, 1.0);
    const auto slack = [=, this](double sum, double whole, double squared, double more) {
      const double stray = std::abs(sum) + std::abs(more) + norms * scale_ * std::sqrt(squared);
      return summation.slack(terms / productsPerRounding, sum, whole,
                             std::min(Summation::largestPartial(sum, whole), stray));
    };
    const auto square = [](const Tensor& x) { return interp::elementwise(Mul, {x, x}, x.type()); };
    return mapped(slack, call_.result(), all, contract(square(lhs), square(rhs)), addends);
  }

  const Application& call_;
  double scale_;
};

/// How many terms each element of each result has.
Tensors termCounts(const Application& call) {
  const auto filled = [](double value, const Shape& shape) {
    return Tensor::scalar(DType::Float64, value).broadcastTo(shape);
  };
  if (isCollective(call.op.kind)) return {call.operands.size(), filled(call.operands.size(), call.type.shape)};
  return rerun(call, [&](std::size_t i) { return filled(1, call.operands[i].value.shape()); }, Add);
}

Tensors sumSlack(const Application& call) {
  Tensors slacks;
  if (!call.hasExactOperands()) slacks = rerun(call, [&](std::size_t i) { return squares(call.slack(i)); });
  for (Tensor& slack : slacks) slack = roots(slack);
  if (!isFloat(call.type.dtype)) return slacks;

  // A variance may be worked out as the mean of the squares less the squared mean.
  const Tensors all = rerun(
      call, [&](std::size_t i) { return call.operands[i].terms ? *call.operands[i].terms : magnitudes(call.real(i)); });
  // A collective's partial sums travel in their own dtype. Prefixes and scattered updates come one by one, and other
  // runtimes take the terms of a reduction so too.
  Summation summation =
      summationIn(call, isCollective(call.op.kind) ? call.type.dtype : accumulatorOf(call.type.dtype));
  if (call.op.kind == Scan || call.op.kind == Scatter || call.leeway.isForeign) summation.longestRun = unbounded;
  const auto own = [&](double terms, double sum, double whole) {
    return terms > 1 ? summation.slack(terms, sum, whole, Summation::largestPartial(sum, whole)) : 0;
  };
  const Tensors counts = termCounts(call);
  Tensors results;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Tensor added = mapped(own, counts[i], call.result(i), all[i]);
    results.push_back(call.rounded(slacks.empty() ? added : combined(slacks[i], added), 1, i));
  }
  return results;
}

/// The relative errors of a product's factors and steps add up.
Tensors factorSlack(const Application& call) {
  const bool isRounded = isFloat(call.type.dtype);
  if (!isRounded && call.hasExactOperands()) return {};
  const double roundoff =
      call.roundoffOf(isCollective(call.op.kind) ? call.type.dtype : accumulatorOf(call.type.dtype));
  const auto variance = [roundoff](double x, double slack) {
    const double relative = slack == 0 ? 0 : slack / x;
    return relative * relative + roundoff * roundoff;
  };
  Tensors slacks = rerun(call, [&](std::size_t i) { return mapped(variance, call.real(i), call.slack(i)); }, Add);
  for (std::size_t i = 0; i < slacks.size(); ++i) {
    slacks[i] = mapped([](double y, double sum) { return std::abs(y) * std::sqrt(sum); }, call.result(i), slacks[i]);
    if (isRounded) slacks[i] = call.rounded(slacks[i], 1, i);
  }
  return slacks;
}

/// For ops whose results can only rise when their operands do.
Tensors monotoneSlack(const Application& call, std::optional<OpKind> combiner) {
  const auto towards = [&](double direction) {
    return rerun(call, [&](std::size_t i) { return shifted(call.real(i), call.slack(i), direction); }, combiner);
  };
  Tensors slacks = towards(-1);
  const Tensors upper = towards(1);
  for (std::size_t i = 0; i < slacks.size(); ++i) slacks[i] = slackBetween(call.result(i), slacks[i], upper[i]);
  return slacks;
}

/// A place in a sorted row is open if its neighbour could change places with it.
Tensors sortSlack(const Application& call) {
  Tensors slacks = monotoneSlack(call, std::nullopt);
  slacks[1] = Tensor::zeros(slacks[0].type());
  const std::span<const double> sorted = call.result().as<double>();
  const std::span<double> ofValues = slacks[0].as<double>(), ofPositions = slacks[1].as<double>();
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (i % call.type.shape[1] != 0 && std::abs(sorted[i] - sorted[i - 1]) < margin * (ofValues[i] + ofValues[i - 1])) {
      ofPositions[i] = ofPositions[i - 1] = unbounded;
    }
  }
  return slacks;
}

Tensors dataSlack(const Application& call) {
  const Op& op = call.op;
  if (op.kind == Dot || op.kind == Conv) {
    const std::optional<Tensor> slack = ProductSlack(call).total();
    return slack ? Tensors{*slack} : Tensors{};
  }
  const std::optional<OpKind> combiner = op.attributes.has("combiner") ? std::optional(op.combiner()) : std::nullopt;
  if (combiner == Add) return sumSlack(call);
  if (combiner == Mul) return factorSlack(call);
  if (call.hasExactOperands()) return {};
  if (combiner) return monotoneSlack(call, combiner == Max || combiner == Or ? Max : Min);
  if (op.kind == Sort) return sortSlack(call);
  if (op.kind == Bitcast) {
    // Inside an op, bits are read to choose a power of two to work in, on which its result does not depend.
    if (call.isStep()) return {};
    return {mapped([](double slack) { return slack > 0 ? unbounded : 0; }, call.slack(0))};
  }
  return rerun(call, [&](std::size_t i) { return call.slack(i); });
}

}  // namespace

Tensors structuredSlack(const Application& call) {
  Tensors slacks = dataSlack(call);
  if (!isIndexed(call.op.kind) || !call.operands[1].slack) return slacks;
  // An index in doubt could fetch any row, or put its row anywhere.
  Tensor doubt = call.slack(1);
  doubt = call.op.kind == Gather ? doubt.reshaped({doubt.shape()[0], doubt.shape()[1], 1})
                                 : interp::reduce(Max, doubt, {1}).reshaped({doubt.shape()[0], 1, 1});
  return {mapped([](double slack, double open) { return open > 0 ? unbounded : slack; }, slacks[0],
                 doubt.broadcastTo(call.type.shape))};
}

}  // namespace tilestep
