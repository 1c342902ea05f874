#include <limits>

#include "ir/core/iterate.h"
#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

std::string reductionOf(const CompositeCall& call) { return choice(call, "reduction", {"Mean", "Sum", "None"}); }

/// The loss that `terms` add up to. A mean divides by `count`.
Value reduced(const CompositeCall& call, Value terms, Operand count) {
  const std::string reduction = reductionOf(call);
  if (reduction == "None") return terms;
  const double headroom = headroomFor(call.input(0).dtype(), terms.elements());
  const Value sum = total(scaledBy(terms, headroom));
  return scaledBy(reduction == "Mean" ? sum / count : sum, 1 / headroom);
}

/// The gradient of each term of `reduced`, not yet broadcast.
Value termGradient(const CompositeCall& call, Value lossGradient, Operand count) {
  const Value gradient = widen(lossGradient);
  return reductionOf(call) == "Mean" ? gradient / count : gradient;
}

double elementsOf(Value x) { return static_cast<double>(x.elements()); }

Value identityLoss(const CompositeCall& call) {
  const Value x = call.input(0);
  return convert(reduced(call, widenAny(x), elementsOf(x)), x.dtype());
}

Values identityLossGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value x = call.input(0);
  return {broadcastTo(convert(termGradient(call, gradients[0], elementsOf(x)), x.dtype()), x.shape())};
}

Value l1(const CompositeCall& call) {
  const Value x = call.input(0);
  return convert(reduced(call, abs(widen(x)), elementsOf(x)) * call.attributes.real("lambda"), x.dtype());
}

Values l1Gradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value x = call.input(0);
  const Value scale = termGradient(call, gradients[0], elementsOf(x)) * call.attributes.real("lambda");
  return {convert(sign(widen(x)) * scale, x.dtype())};
}

/// The negative log likelihood of the labels in operand 1, under the probabilities in operand 0.
class Likelihood {
 public:
  explicit Likelihood(const CompositeCall& call) : call_(call), dtype_(call.input(0).dtype()) {
    const Value probabilities = inputOfLeastRank(call, 0, 1);
    const Shape expected = part(probabilities.shape(), 0, probabilities.rank() - 1);
    if (call.input(1).shape() != expected) {
      throw Error("The label tensor ({}) must have shape {} to match all but the final dimension of the probabilities",
                  call.input(1).type(), toString(expected));
    }
    const Value labels = asIndices(call.input(1), "the label tensor");
    probabilities_ = widen(probabilities);
    isLabel_ = equal(unsqueeze(labels, -1), positions(call.builder, {probabilities.dim(-1)}, 0));
    count_ = elementsOf(labels);
    if (call.attributes.has("ignoreIndex")) {
      counted_ = ~equal(labels, call.attributes.real("ignoreIndex"));
      count_ = maximum(total(convert(counted_, probabilities_.dtype())), 1.0);
    }
  }

  Value loss() const {
    const Value picked = atLabels();
    const Value terms = -(isLogarithmic() ? picked : log(maximum(picked, floorOf(1e-7))));
    return convert(reduced(call_, withoutIgnored(terms), count_), dtype_);
  }

  Value probabilityGradient(Value lossGradient) const {
    Value slope = -termGradient(call_, lossGradient, count_);
    if (!isLogarithmic()) slope = slope / maximum(atLabels(), floorOf(1e-10));
    return convert(select(isLabel_, unsqueeze(withoutIgnored(slope), -1), 0.0), dtype_);
  }

  /// The gradient of the operand of the softmax that made the probabilities.
  Value logitGradient(Value lossGradient) const {
    const Value scale = unsqueeze(withoutIgnored(termGradient(call_, lossGradient, count_)), -1);
    return convert((probabilities_ - convert(isLabel_, probabilities_.dtype())) * scale, dtype_);
  }

  bool isLogarithmic() const { return call_.attributes.flag("inputIsLogProbability"); }

 private:
  Value atLabels() const { return reduceSum(select(isLabel_, probabilities_, 0.0), {-1}, /*keepDims=*/false); }
  Value withoutIgnored(Value terms) const { return counted_ ? select(counted_, terms, 0.0) : terms; }
  /// In float16 the floor on a probability is the smallest normal number.
  double floorOf(double floor) const { return dtype_ == DType::Float16 ? 6.104e-5 : floor; }

  const CompositeCall& call_;
  DType dtype_;
  Value probabilities_;
  Value isLabel_;
  Value counted_;  ///< Unset if all labels count.
  Operand count_ = 1.0;
};

Value nll(const CompositeCall& call) { return Likelihood(call).loss(); }

/// A third operand is the logits of the softmax that made the probabilities, and takes the gradient in their place.
Values nllGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Likelihood likelihood(call);
  Values result(call.inputCount());
  if (call.has(2) && !likelihood.isLogarithmic()) {
    result[2] = likelihood.logitGradient(gradients[0]);
  } else {
    result[0] = likelihood.probabilityGradient(gradients[0]);
  }
  return result;
}

Values nllWithSoftmaxGrad(const CompositeCall& call) {
  const Likelihood likelihood(call);
  return {likelihood.loss(), likelihood.logitGradient(call.input(2))};
}

/// Connectionist temporal classification (Graves et al., 2006) of log probabilities [T,N,C] and targets [N,S], whose
/// true lengths are operands 2 and 3. The states are the targets with a blank before, between and after them.
Value ctc(const CompositeCall& call) {
  const Value logProbabilities = widen(inputOfRank(call, 0, 3));
  const Value targets = asIndices(inputOfRank(call, 1, 2), "the targets");
  const std::int64_t steps = logProbabilities.dim(0);
  const std::int64_t batch = logProbabilities.dim(1);
  const std::int64_t states = 2 * targets.dim(1) + 1;
  expectShape("the input lengths", call.input(2), {batch});
  expectShape("the target lengths", call.input(3), {batch});
  const Value inputLengths = unsqueeze(asIndices(call.input(2), "the input lengths"), -1);
  const Value targetLengths = asIndices(call.input(3), "the target lengths");

  const double blank = call.attributes.real("blank", 0);
  const auto shifted = [](Value x, std::int64_t by, double fill) { return pad(x, {0, by}, {0, -by}, fill); };
  const Value symbols = pad(targets, {0, 1}, {0, 1}, blank, {0, 1});
  const Value repeats = equal(symbols, shifted(symbols, 2, blank));
  const Value emissions = gather(transpose(logProbabilities, {1, 2, 0}), symbols);  // [N,states,T]

  const Value state = positions(call.builder, {states}, 0);
  const Value never = call.builder.fill({logProbabilities.dtype(), {batch, states}}, impossible);
  const Value running = positions(call.builder, {steps, 1, 1}, 0) < inputLengths;
  const LoopOperands operands{{select(equal(state, 0.0), 0.0, never)}, {moveAxis(emissions, 2, 0), running}, {repeats}};
  const auto step = [&](Builder& /*inner*/, const LoopOperands& now) {
    const Value before = now.states[0];
    const Value skipping = select(now.fixed[0], impossible, shifted(before, 2, impossible));
    const Value arrived = logSumExp(stack({before, shifted(before, 1, impossible), skipping}, 0));
    return LoopResults{{select(now.sequences[1], arrived + now.sequences[0], before)}};
  };
  const Value alpha = iterate(call.builder, "time_step", steps, operands, step).states[0];

  const Value fromEnd = unsqueeze(targetLengths, -1) * 2.0 - state;
  const Value isLast = equal(fromEnd, 0.0);
  Value losses = -logSumExp(transpose(select(isLast | equal(fromEnd, 1.0), alpha, never), {1, 0}));
  const double infeasible = call.attributes.flag("zeroInfinity") ? 0 : std::numeric_limits<double>::infinity();
  losses = select(losses > -impossible / 2, infeasible, losses);
  if (reductionOf(call) == "Mean") losses = losses / convert(maximum(targetLengths, 1.0), losses.dtype());
  const DType dtype = dtypeAttribute(call, "outDataType", call.input(0).dtype());
  return convert(reduced(call, losses, static_cast<double>(batch)), dtype);
}

/// Those of a softmax that gives an Nll its probabilities.
ValueId logitsBehind(const Op& loss, const Op& before) {
  const bool fuses =
      before.composite == "Softmax" && loss.inputs.size() == 2 && !loss.attributes.flag("inputIsLogProbability");
  return fuses ? before.inputs[0] : ValueId{};
}

}  // namespace

void addLosses(OpTable& table) {
  define(table, {"ai.graphcore::IdentityLoss", 1, "x", "reduction"}, identityLoss, identityLossGradient);
  define(table, {"ai.graphcore::L1", 1, "x", "lambda reduction"}, l1, l1Gradient);
  define(table, {"ai.graphcore::Nll", 1, "probabilities labels logits", "reduction ignoreIndex inputIsLogProbability"},
         nll, nllGradient);
  table.amend("ai.graphcore::Nll", [](Composite& loss) { loss.shortcut = logitsBehind; });
  define(table, {"ai.graphcore::NllWithSoftmaxGrad", 1, "probabilities labels lossGradient", "reduction ignoreIndex"},
         nllWithSoftmaxGrad);
  define(table,
         {"ai.graphcore::Ctc", 1, "logProbabilities targets inputLengths targetLengths",
          "reduction blank outDataType zeroInfinity"},
         ctc);
}

}  // namespace tilestep::ops::graphcore
