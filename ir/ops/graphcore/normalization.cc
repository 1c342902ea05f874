#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// Sees [N,C,...] as [N, groups, channels of a group, the rest]. With `strided`, channel c is in group c % groups, so
/// the middle axes change places.
class ChannelGroups {
 public:
  explicit ChannelGroups(const CompositeCall& call) {
    const Value x = inputOfLeastRank(call, 0, 2);
    const std::int64_t groups = positive(call, "num_groups");
    const std::int64_t channels = x.dim(1);
    for (const Value parameter : {call.input(1), call.input(2)}) {
      if (parameter.elements() != channels) {
        throw Error("the scale and the bias need one element for each of {} channels, but one is {}", channels,
                    parameter.type());
      }
    }

    shape_ = {x.dim(0), groups, divideEvenly(channels, groups, "channels"), product(part(x.shape(), 2))};
    if (call.attributes.flag("strided")) {
      std::swap(shape_[1], shape_[2]);
      within_ = {1, 3};
    }
  }

  Value activations(Value x) const { return reshape(widen(x), shape_); }
  Statistics statistics(Value x, double epsilon) const { return standardize(reshape(x, shape_), within_, epsilon); }
  Value perChannel(Value parameter) const { return reshape(widen(parameter), {1, shape_[1], shape_[2], 1}); }
  Value perGroup(Value statistic) const {
    Shape shape = shape_;
    for (const std::int64_t axis : within_) shape[axis] = 1;
    return reshape(widen(statistic), shape);
  }
  Value mean(Value x) const { return reduceMean(x, within_); }

 private:
  Shape shape_;
  Ints within_ = {2, 3};
};

Value like(Value x, Value model) { return convert(reshape(x, model.shape()), model.dtype()); }

/// Gives the result, and each group's mean and inverse standard deviation.
Values groupNormalization(const CompositeCall& call) {
  const ChannelGroups groups(call);
  const Statistics found = groups.statistics(call.input(0), call.attributes.real("epsilon", 1e-5));
  const Value scaled = found.standard * groups.perChannel(call.input(1));
  const Value y = scaled + groups.perChannel(call.input(2));
  const auto statistic = [&](Value value) {
    return convert(reshape(value, {value.elements()}), call.input(0).dtype());
  };
  return {like(y, call.input(0)), statistic(found.mean), statistic(found.inverseDeviation)};
}

/// As in PopART, no gradient flows back from the statistics.
Values groupNormalizationGradient(const CompositeCall& call, const Values& outputs, const Values& gradients) {
  if (!gradients[0]) return Values(3);
  const ChannelGroups groups(call);
  const Values forward = outputs.size() == 3 ? outputs : groupNormalization(call);
  const Value inverseDeviation = groups.perGroup(forward[2]);
  const Value x = groups.activations(call.input(0));
  const Value whitened = (x - groups.perGroup(forward[1])) * inverseDeviation;

  const Value dy = groups.activations(gradients[0]);
  const Value dWhitened = dy * groups.perChannel(call.input(1));
  const Value centred = dWhitened - groups.mean(dWhitened);
  const Value dx = (centred - whitened * groups.mean(dWhitened * whitened)) * inverseDeviation;
  return {like(dx, call.input(0)), like(reduceSum(dy * whitened, {0, 3}), call.input(1)),
          like(reduceSum(dy, {0, 3}), call.input(2))};
}

/// ONNX's operator, except that the running variance follows the unbiased estimate, as PyTorch's does.
Values batchNormalization(const CompositeCall& call) {
  const Value variance = call.input(4);
  Values operands = call.inputs();
  operands[4] = widen(variance);
  Values results = call.builder.composite("BatchNormalization", 9, operands, call.attributes, call.outputCount());
  const double samples = static_cast<double>(call.input(0).elements()) / static_cast<double>(variance.elements());
  if (results.size() > 2 && samples > 1) {
    const Value kept = operands[4] * call.attributes.real("momentum", 0.9);
    results[2] = kept + (results[2] - kept) * (samples / (samples - 1));
  }
  for (std::size_t i = 2; i < results.size(); i += 2) results[i] = convert(results[i], variance.dtype());
  return results;
}

/// (image * scale - offsets) * scales over three channels in the last axis, with a fourth channel of zeros.
Value normalizeImage(const CompositeCall& call) {
  const Value image = call.input(0);
  if (image.rank() == 0 || image.dim(-1) != 3) {
    throw Error("the image needs three channels in its last axis, but is {}", image.type());
  }
  const Value scales = widen(call.input(2));
  const Value pixels = convert(image, scales.dtype()) * call.attributes.real("scale", 1);
  const Value normalized = (pixels - convert(call.input(1), scales.dtype())) * scales;
  const Ints none(normalized.rank());
  Ints extra = none;
  extra.back() = 1;
  return pad(convert(normalized, call.input(2).dtype()), none, extra);
}

}  // namespace

void addNormalization(OpTable& table) {
  define(table, {"ai.graphcore::GroupNormalization", 1, "x scale bias", "num_groups epsilon strided"},
         groupNormalization, groupNormalizationGradient);
  define(table, {"ai.graphcore::BatchNormalization", 1, "x scale bias mean variance", "epsilon momentum"},
         batchNormalization);
  define(table, {"ai.graphcore::NormalizeImage", 1, "image offsets scales", "scale"}, normalizeImage);
  table.amend("ai.graphcore::GroupNormalization", [](Composite& norm) { norm.normalizes = true; });
  table.amend("ai.graphcore::BatchNormalization", [](Composite& norm) {
    norm.normalizes = true;
    norm.runningStatistics = {{3, 1}, {4, 2}};
  });
}

}  // namespace tilestep::ops::graphcore
