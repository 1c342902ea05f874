// Layers that are split over a group of replicas. In popxl_addons each is a custom op that is compiled against Poplar.

#include "ir/ops/definition.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

Value groupSum(const CompositeCall& call, Value x) { return allReduce(OpKind::Add, x, groupsOf(call)); }

/// With the flag `identical`, every member has the same `x`, which is then the result.
Value reducedUnless(const CompositeCall& call, const char* identical, Value x) {
  const bool isMean = choice(call, "op", {"add", "mean"}) == "mean";
  if (call.attributes.flag(identical)) return x;
  return isMean ? allReduceMean(x, groupsOf(call)) : groupSum(call, x);
}

Value allReduceOnce(const CompositeCall& call) { return reducedUnless(call, "identical_inputs", call.input(0)); }

Values allReduceOnceGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {reducedUnless(call, "identical_gradients", gradients[0])};
}

/// A label outside this member's classes is another's.
Value isTrueClass(const CompositeCall& call) {
  const Value logits = inputOfRank(call, 0, 2), labels = call.input(1);
  expectShape("the labels", labels, {logits.dim(0)});
  if (!isInteger(labels.dtype())) throw Error("the labels must be integers, but are {}", labels.type());
  return equal(unsqueeze(convert(labels, DType::Int32), -1), positions(call.builder, {logits.dim(1)}, 0));
}

/// Of logits [N,C], which are this member's classes. Gives each row's loss, and this member's part of -log softmax.
Values crossEntropy(const CompositeCall& call) {
  const Value logits = inputOfRank(call, 0, 2);
  const Value shifted = widen(logits) - widen(allReduce(OpKind::Max, reduceMax(logits, {1}), groupsOf(call)));
  const Value surprise = log(groupSum(call, reduceSum(exp(shifted), {1}))) - shifted;
  const Value own = reduceSum(select(isTrueClass(call), surprise, 0.0), {1}, /*keepDims=*/false);
  return {convert(groupSum(call, own), logits.dtype()), convert(surprise, logits.dtype())};
}

/// Every member has the whole loss and its gradient, so nothing crosses a link.
Values crossEntropyGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  if (!gradients[0]) return {};
  const Value probabilities = exp(-widen(outputs.at(1)));
  const Value slope = probabilities - convert(isTrueClass(call), probabilities.dtype());
  return {convert(slope * unsqueeze(widen(gradients[0]), -1), call.input(0).dtype())};
}

/// The mean of each row of [N,H], over the features of the whole group.
Value rowMeans(const CompositeCall& call, Value x) { return allReduceMean(reduceMean(x, {1}), groupsOf(call)); }

/// Gives the result, and each row's mean and inverse standard deviation.
Values layerNorm(const CompositeCall& call) {
  const Value x = widen(inputOfRank(call, 0, 2));
  expectShape("the scale", call.input(1), {x.dim(1)});
  expectShape("the bias", call.input(2), {x.dim(1)});
  const Value mean = rowMeans(call, x), centred = x - mean;
  const Value inverseDeviation = 1.0 / sqrt(rowMeans(call, centred * centred) + call.attributes.real("epsilon"));
  const Value y = centred * inverseDeviation * widen(call.input(1)) + widen(call.input(2));
  const DType dtype = call.input(0).dtype();
  return {convert(y, dtype), convert(pick(mean, 1, 0), dtype), convert(pick(inverseDeviation, 1, 0), dtype)};
}

Values layerNormGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  if (!gradients[0]) return {};
  const auto column = [&](std::size_t output) { return unsqueeze(widen(outputs.at(output)), -1); };
  const Value whitened = (widen(call.input(0)) - column(1)) * column(2);
  const Value dy = widen(gradients[0]), dWhitened = dy * widen(call.input(1));
  // The two means share one all-reduce.
  const Value own = concat({reduceMean(dWhitened, {1}), reduceMean(dWhitened * whitened, {1})}, 1);
  const Value means = allReduceMean(own, groupsOf(call));
  const Value dx = (dWhitened - sliceAxis(means, 1, 0, 1) - whitened * sliceAxis(means, 1, 1, 1)) * column(2);
  return {convert(dx, call.input(0).dtype()),
          convert(reduceSum(dy * whitened, {0}, /*keepDims=*/false), call.input(1).dtype()),
          convert(reduceSum(dy, {0}, /*keepDims=*/false), call.input(2).dtype())};
}

}  // namespace

void addTensorParallel(OpTable& table) {
  define(table, {"popxl::AllReduceOnce", 1, "x", "op identical_inputs identical_gradients group_size group_stride"},
         allReduceOnce, allReduceOnceGradient);
  define(table, {"popxl::ShardedCrossEntropy", 1, "logits labels", "group_size group_stride"}, crossEntropy,
         crossEntropyGradient);
  define(table, {"popxl::ShardedLayerNorm", 1, "x scale bias", "epsilon group_size group_stride"}, layerNorm,
         layerNormGradient);
}

}  // namespace tilestep::ops::popxl
