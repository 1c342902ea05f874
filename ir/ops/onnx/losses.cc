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

Value likelihoodLoss(const CompositeCall& call, Value logProbabilities) {
  const Labels labels = labelsOf(call);
  const Value picked = widen(takeAlongAxis(logProbabilities, labels.classes, 1));
  Value loss = pick(select(labels.counted, -picked * labels.weights, 0), 1, 0);
  const std::string reduction = reductionOf(call);
  if (reduction != "none") loss = total(loss);
  if (reduction == "mean") loss = loss / total(labels.weights);
  return convert(loss, call.input(0).dtype());
}

/// The widened gradient of the loss by the log probabilities: `share` at each label's class, and 0 elsewhere.
struct LabelGradient {
  Value share;
  Value spread;
};

LabelGradient labelGradient(const CompositeCall& call, Value gradient) {
  const Labels labels = labelsOf(call);
  const std::string reduction = reductionOf(call);
  gradient = widen(gradient);
  if (reduction == "none") gradient = unsqueeze(gradient, 1);
  if (reduction == "mean") gradient = gradient / total(labels.weights);
  const Value share = select(labels.counted, -gradient * labels.weights, 0);
  const Value classes = positions(call.builder, call.input(0).shape(), 1);
  return {share, select(equal(classes, convert(labels.classes, DType::Int32)), share, 0)};
}

Values likelihoodGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {convert(labelGradient(call, gradients[0]).spread, call.input(0).dtype())};
}

Values crossEntropy(const CompositeCall& call) {
  const Value logProbabilities = logSoftmax(widen(call.input(0)), {1});
  return {likelihoodLoss(call, logProbabilities), convert(logProbabilities, call.input(0).dtype())};
}

Values crossEntropyGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value probabilities = softmax(widen(call.input(0)), {1});
  Value result;
  if (gradients[0]) {
    const LabelGradient direct = labelGradient(call, gradients[0]);
    result = direct.spread - probabilities * direct.share;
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
