#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// The labels of a loss over scores [N,C,...], each with the class axis kept at size 1.
struct Labels {
  Value classes;  ///< 0 where ignored.
  Value counted;
  Value weights;  ///< Widened, and 0 where ignored.
};

Labels labelsOf(const CompositeCall& call) {
  const Value scores = inputOfLeastRank(call, 0, 2);
  expectShape("the labels", call.input(1), joined({scores.dim(0)}, part(scores.shape(), 2)));
  Labels labels{.classes = unsqueeze(call.input(1), 1)};
  labels.counted = call.builder.fill({DType::Bool, labels.classes.shape()}, 1);
  if (call.attributes.has("ignore_index")) {
    labels.counted = ~equal(labels.classes, call.attributes.integer("ignore_index"));
    labels.classes = select(labels.counted, labels.classes, 0);
  }
  labels.weights = convert(labels.counted, accumulatorOf(scores.dtype()));
  if (call.has(2)) {
    expectShape("the weights", call.input(2), {scores.dim(1)});
    labels.weights = select(labels.counted, widen(take(call.input(2), labels.classes, 0, StrayIndex::Refuse)), 0);
  }
  return labels;
}

std::string reductionOf(const CompositeCall& call) { return choice(call, "reduction", {"mean", "sum", "none"}); }

/// What each label's term is multiplied by. Dividing the weights, and not the sum, keeps a mean in range.
Value sharesOf(const CompositeCall& call, const Labels& labels) {
  if (reductionOf(call) != "mean") return labels.weights;
  const Value weights = scaledBy(labels.weights, headroomFor(call.input(0).dtype(), labels.weights.elements()));
  return weights / total(weights);
}

Value likelihoodLoss(const CompositeCall& call, Value logProbabilities) {
  const Labels labels = labelsOf(call);
  const Value picked = widen(takeAlongAxis(logProbabilities, labels.classes, 1));
  const std::string reduction = reductionOf(call);
  const Value loss = pick(select(labels.counted, -picked, 0) * sharesOf(call, labels), 1, 0);
  return convert(reduction == "none" ? loss : total(loss), call.input(0).dtype());
}

/// The widened gradient of the loss by the log probabilities: `share` at each label's class, and 0 elsewhere.
struct LabelGradient {
  Value share;
  Value isLabel;
};

LabelGradient labelGradient(const CompositeCall& call, Value gradient) {
  const Labels labels = labelsOf(call);
  gradient = widen(gradient);
  if (reductionOf(call) == "none") gradient = unsqueeze(gradient, 1);
  const Value share = select(labels.counted, -gradient * sharesOf(call, labels), 0);
  const Value classes = positions(call.builder, call.input(0).shape(), 1);
  return {share, equal(classes, convert(labels.classes, DType::Int32))};
}

Values likelihoodGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const LabelGradient gradient = labelGradient(call, gradients[0]);
  return {convert(select(gradient.isLabel, gradient.share, 0), call.input(0).dtype())};
}

Values crossEntropy(const CompositeCall& call) {
  const Value logProbabilities = logSoftmax(widen(call.input(0)), {1});
  return {likelihoodLoss(call, logProbabilities), convert(logProbabilities, call.input(0).dtype())};
}

Values crossEntropyGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value logProbabilities = logSoftmax(widen(call.input(0)), {1});
  const Value probabilities = exp(logProbabilities);
  Value result;
  if (gradients[0]) {
    const LabelGradient direct = labelGradient(call, gradients[0]);
    // At the label, p - 1 is all that is left of a small loss.
    result = -direct.share * select(direct.isLabel, unary(OpKind::Expm1, logProbabilities), probabilities);
  }
  if (gradients.size() > 1 && gradients[1]) {
    const Value g = widen(gradients[1]);
    const Value throughLogs = g - probabilities * reduceSum(g, {1});
    result = result ? result + throughLogs : throughLogs;
  }
  return {convert(result, call.input(0).dtype())};
}

}  // namespace

void addLosses(OpTable& table) {
  define(
      table, {"NegativeLogLikelihoodLoss", 12, "input target weight", "ignore_index reduction"},
      [](const CompositeCall& call) { return likelihoodLoss(call, call.input(0)); }, likelihoodGradient);
  define(table, {"SoftmaxCrossEntropyLoss", 12, "scores labels weights", "ignore_index reduction"}, crossEntropy,
         crossEntropyGradient);
}

}  // namespace tilestep::ops::onnx
