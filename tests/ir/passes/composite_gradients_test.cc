#include <gmock/gmock.h>

#include <set>

#include "ir/core/composite.h"
#include "ir/ops/registry.h"
#include "tests/ir/passes/finite_differences.h"

namespace tilestep::test {
namespace {

struct Case {
  std::string name;
  std::int64_t version;
  std::vector<Tensor> inputs;
  Attributes attributes;
  std::int64_t outputs = 1;   ///< Only the first is differentiated: the others are statistics.
  std::vector<Tensor> fixed;  ///< Further inputs, to which the operator gives no gradient by definition.
};

Case graphcore(const std::string& name, std::vector<Tensor> inputs, Attributes attributes = {}) {
  return {"ai.graphcore::" + name, 1, std::move(inputs), std::move(attributes)};
}

std::vector<Case> activationCases() {
  const Tensor x = spread({2, 3, 4}, -4, 4);
  std::vector<Case> cases{
      {"Celu", 12, {x}, {{"alpha", 1.5}}},
      {"Elu", 6, {x}, {{"alpha", 1.5}}},
      {"Gelu", 20, {x}},
      {"Gelu", 20, {x}, {{"approximate", "tanh"}}},
      {"HardSigmoid", 6, {x}, {{"alpha", 0.25}, {"beta", 0.375}}},
      {"HardSwish", 14, {x}},
      {"LeakyRelu", 6, {x}, {{"alpha", 0.25}}},
      {"Mish", 18, {x}},
      {"PRelu", 6, {x, spread({3})}},
      {"PRelu", 7, {x, spread({3, 1})}},
      {"Relu", 6, {x}},
      {"Selu", 6, {x}},
      {"Softplus", 1, {x}},
      {"Softsign", 1, {x}},
      {"Swish", 24, {x}, {{"alpha", 1.5}}},
      {"ThresholdedRelu", 10, {x}, {{"alpha", 0.5}}},
  };
  for (const char* name : {"Gelu", "GeluErf", "Swish"}) cases.push_back(graphcore(name, {x}));
  for (const char* name : {"Softmax", "LogSoftmax"}) {
    for (const std::int64_t version : {1, 13}) cases.push_back({name, version, {x}, {{"axis", 1}}});
  }
  return cases;
}

std::vector<Case> normalizationCases() {
  const Tensor x = spread({2, 4, 3}), scale = spread({4}, 0.5, 2), bias = spread({4});
  const std::vector statistics{spread({4}, -0.2, 0.3), spread({4}, 0.4, 1)};
  return {
      {"BatchNormalization", 9, {x, scale, bias}, {}, 5, statistics},
      {"BatchNormalization", 14, {x, scale, bias}, {{"training_mode", 1}}, 3, statistics},
      {"BatchNormalization", 14, {x, scale, bias}, {}, 1, statistics},
      {"GroupNormalization", 18, {x, spread({2}, 0.5, 2), spread({2})}, {{"num_groups", 2}, {"stash_type", 11}}},
      {"GroupNormalization", 21, {x, scale, bias}, {{"num_groups", 2}, {"stash_type", 11}}},
      {"InstanceNormalization", 6, {x, scale, bias}},
      {"LayerNormalization", 17, {x, spread({4, 3}, 0.5, 2), spread({3})}, {{"axis", 1}, {"stash_type", 11}}},
      {"RMSNormalization", 23, {x, spread({3}, 0.5, 2)}, {{"stash_type", 11}}},
      {"ai.graphcore::GroupNormalization", 1, {x, scale, bias}, {{"num_groups", 2}}, 3},
      {"ai.graphcore::GroupNormalization", 1, {x, scale, bias}, {{"num_groups", 2}, {"strided", 1}}, 3},
  };
}

std::vector<Case> lossCases() {
  const Tensor scores = spread({4, 3}), labels = ints({4}, {2, 0, 1, 2}), weights = spread({3}, 0.5, 2);
  std::vector<Case> cases;
  for (const char* name : {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}) {
    for (const char* reduction : {"none", "sum", "mean"}) {
      cases.push_back({name, 12, {scores, labels}, {{"reduction", reduction}}});
      cases.push_back({name, 12, {scores, labels}, {{"reduction", reduction}, {"ignore_index", 1}}, 1, {weights}});
    }
  }
  for (const char* reduction : {"None", "Sum", "Mean"}) {
    cases.push_back(graphcore("IdentityLoss", {scores}, {{"reduction", reduction}}));
    cases.push_back(graphcore("L1", {scores}, {{"reduction", reduction}, {"lambda", 0.25}}));
    cases.push_back(graphcore("Nll", {spread({4, 3}, 0.1, 1), labels}, {{"reduction", reduction}, {"ignoreIndex", 1}}));
    cases.push_back(graphcore("Nll", {scores, labels}, {{"reduction", reduction}, {"inputIsLogProbability", 1}}));
  }
  return cases;
}

std::vector<Case> windowCases() {
  const Tensor x = spread({3, 5}), start = ints({1}, {2}), window = spread({3, 2});
  const Attributes where{{"axes", Ints{1}}, {"sizes", Ints{2}}};
  return {graphcore("DynamicSlice", {x, start}, where), graphcore("DynamicZero", {x, start}, where),
          graphcore("DynamicAdd", {x, start, window}, where), graphcore("DynamicUpdate", {x, start, window}, where)};
}

std::vector<Case> samplingCases() {
  const Tensor image = spread({1, 2, 3, 4});
  const Tensor scales = Tensor::fromDoubles({DType::Float32, {4}}, {1, 1, 2, 1.5});
  std::vector<Case> cases{{"TopK", 1, {image}, {{"k", 2}}, 2},
                          {"TopK", 10, {image}, {{"axis", 2}}, 2, {ints({1}, {2})}}};
  for (const char* mode : {"nearest", "linear"}) {
    cases.push_back({"Upsample", 7, {image}, {{"mode", mode}, {"scales", std::vector{1.0, 1.0, 2.0, 3.0}}}});
    cases.push_back({"Upsample", 9, {image}, {{"mode", mode}}, 1, {scales}});
    for (const char* name : {"Resize", "popart::Resize"}) {
      cases.push_back({name, 10, {image}, {{"mode", mode}}, 1, {scales}});
      cases.push_back({name, 11, {image}, {{"mode", mode}}, 1, {Tensor(), scales}});
    }
  }
  cases.push_back({"Upsample", 1, {image}, {{"height_scale", 2.0}, {"width_scale", 2.0}}});
  return cases;
}

std::vector<Case> addonCases() {
  std::vector<Case> cases;
  for (const std::int64_t interleaved : {0, 1}) {
    const Attributes rotating{{"rotary_dim", 4}, {"interleaved", interleaved}};
    cases.push_back(
        {"popxl::Rotary", 1, {spread({2, 3, 2, 6})}, rotating, 1, {spread({1, 3, 2}), spread({1, 3, 2}, 0, 1)}});
  }
  return cases;
}

/// Some that have no rule, and are differentiated through their expansions.
std::vector<Case> expandedCases() {
  const Tensor image = spread({1, 2, 4, 4});
  const Attributes pooling{{"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 0, 1, 1}}, {"strides", Ints{2, 1}}};
  return {
      {"Gemm", 13, {spread({2, 3}), spread({4, 3}), spread({4})}, {{"transB", 1}, {"alpha", 0.5}}},
      {"Conv", 11, {image, spread({3, 2, 3, 2}), spread({3})}, pooling},
      {"ConvTranspose", 11, {image, spread({2, 3, 3, 2})}, pooling},
      {"popart::ConvTranspose", 11, {image, spread({2, 3, 3, 2})}, {{"output_shape", Ints{5, 4}}}},
      {"MaxPool", 11, {image}, pooling},
      {"AveragePool", 11, {image}, pooling},
      {"ReduceLogSumExp", 11, {image}, {{"axes", Ints{1, 3}}}},
      {"LSTM", 7, {spread({3, 2, 2}), spread({1, 8, 2}), spread({1, 8, 2}, -1.2, 1)}, {{"hidden_size", 2}}},
      {"Identity", 1, {image}},
  };
}

Value apply(Builder& builder, const Case& c, Values inputs) {
  for (const Tensor& tensor : c.fixed) inputs.push_back(builder.constant(tensor));
  return builder.composite(c.name, c.version, inputs, c.attributes, c.outputs)[0];
}

TEST(CompositeGradients, EveryRuleMatchesFiniteDifferences) {
  std::set<const Composite*> tested;
  for (const auto cases :
       {activationCases, normalizationCases, lossCases, windowCases, samplingCases, addonCases, expandedCases}) {
    for (const Case& c : cases()) {
      tested.insert(ops::registered()->find(c.name, c.version));
      EXPECT_TRUE(
          matchesFiniteDifferences(c.inputs, [&](Builder& b, const Values& v) { return Values{apply(b, c, v)}; }))
          << c.name << "-" << c.version;
    }
  }
  // These rules are no derivatives on one replica: they stop or print the flow, or work among replicas.
  for (const char* name : {"ai.graphcore::Detach", "ai.graphcore::PrintTensor", "popxl::JoinParts", "popxl::OwnPart",
                           "popxl::JoinShards", "popxl::OwnShard", "popxl::SwapParts", "popxl::AllReduceOnce",
                           "popxl::ShardedCrossEntropy", "popxl::ShardedLayerNorm"}) {
    tested.insert(ops::registered()->find(name, 1));
  }
  for (const auto& [name, versions] : ops::registered()->all()) {
    for (const Composite& composite : versions) {
      EXPECT_TRUE(!composite.gradient || tested.contains(&composite))
          << name << "-" << composite.since << " has no case";
    }
  }
}

TEST(CompositeGradients, NllWithLogitsMatchesItsSoftmax) {
  EXPECT_TRUE(matchesFiniteDifferences({spread({4, 3}), ints({4}, {2, 0, 1, 2})}, [](Builder& b, const Values& v) {
    return b.composite("ai.graphcore::Nll", 1, {b.composite("Softmax", 1, {v[0]})[0], v[1], v[0]},
                       {{"ignoreIndex", 0}});
  }));
}

TEST(CompositeGradients, DetachStopsTheFlow) {
  const Tensor x = spread({3});
  const auto square = [](Builder& b, const Values& v) {
    return b.composite("Mul", 14, {v[0], b.composite("ai.graphcore::Detach", 1, v)[0]});
  };
  EXPECT_EQ(gradientsOf({x}, square, {Tensor::scalar(DType::Float64, 1).broadcastTo({3})})[0], x);
}

}  // namespace
}  // namespace tilestep::test
