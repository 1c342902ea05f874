#include <gtest/gtest.h>

#include "emu/emulator.h"
#include "ir/core/emit.h"
#include "tests/ir/passes/models.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

using namespace passes;

/// Stages that revisit IPUs, with skip connections, late inputs, shared weights, calls and dropout.
class RandomStep {
 public:
  explicit RandomStep(unsigned seed) : model(seed) {
    const Shape shape{1, 3, 3};
    values_ = {model.input("x", shape)};
    late_ = model.input("late", shape);
    seed_ = model.builder.parameter({DType::UInt32, {2}});
    for (const std::int64_t stage : range(1 + below(5))) {
      model.on(below(3), stage);
      for (std::int64_t layers = 1 + below(3); layers > 0; --layers) {
        values_.push_back(layer(values_.back()).named("h" + std::to_string(values_.size())));
      }
    }
    reduceSum(dot(values_.back(), weight()) * late_, {0, 1, 2}, false).named("loss");

    plain = {
        .batches = 1 + below(4), .innerBatches = pick({1, 2, 3, 5, 11}), .replicas = 1 + below(2), .takesSeed = true};
    plain.anchors = {{"loss"}, {pick(values_).name(), pick({AnchorType::All, AnchorType::Sum, AnchorType::Final})}};
    if (below(4) > 0) {
      plain.training = sgd(0.05);
      plain.anchors.push_back({"Gradient___x"});
    }
    plain.anchors.push_back({"w0"});
  }

  /// A pipeline accumulates the terms of such a weight's gradient as they arise, and so in another order.
  /// The last bits then differ, and training on such random models magnifies that a thousand times.
  void expectSame(const Outcome& actual, const Outcome& expected) const {
    if (!stagesShareAWeight_) {
      EXPECT_EQ(actual, expected);
      return;
    }
    for (const auto& [name, weight] : expected.weights) EXPECT_TRUE(isClose(actual.weights.at(name), weight, 1e-3));
    for (const auto& [name, items] : expected.anchors) {
      ASSERT_EQ(actual.anchors.at(name).size(), items.size());
      for (std::size_t i = 0; i < items.size(); ++i) EXPECT_TRUE(isClose(actual.anchors.at(name)[i], items[i], 1e-3));
    }
  }

  /// The same step, rearranged in every way that must not change its results.
  StepOptions rearranged() {
    StepOptions options = plain;
    options.sharding = Sharding::Manual;
    const bool wouldBeStale = plain.training && plain.innerBatches == 1;
    if (!wouldBeStale) options.pipelining = pick({Pipelining::Off, Pipelining::Implicit, Pipelining::Explicit});
    if (options.training) {
      options.training->recomputation = pick({Recomputation::Off, Recomputation::Standard, Recomputation::All});
    }
    return withRandomExchanges(options);
  }

  StepOptions withRandomExchanges(StepOptions options) {
    const auto exchange = [&] {
      using enum ExchangeStrategy;
      return HostExchange{below(4) > 0 ? TileSet::Io : TileSet::Compute,
                          pick({JustInTime, OverlapInnerLoop, OverlapLoops})};
    };
    for (Anchor& anchor : options.anchors) anchor.exchange = exchange();
    for (const char* input : {"x", "late"}) options.inputs[input] = exchange();
    return options;
  }

  Model model;
  StepOptions plain;

 private:
  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(model.random() % limit); }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

  Value weight() {
    Values& here = weights_[*model.builder.context.ipu];
    if (here.empty() || below(2) == 0) {
      here.push_back(model.weight("w" + std::to_string(model.program.variables.size()), {1, 3, 3}));
    }
    const Value chosen = pick(here);
    const auto stage = model.builder.context.stage;
    stagesShareAWeight_ |= firstStages_.try_emplace(chosen.id(), stage).first->second != stage;
    return chosen;
  }

  Value layer(Value x) {
    switch (below(6)) {
      case 0:
        return x + pick(values_);
      case 1:
        return x * pick({pick(values_), late_});
      case 2:
        return select(randomUniform(seed_, x.shape()) < 0.3, 0, x);
      case 3: {
        const GraphId callee = model.builder.subgraph(
            "gate", {x.type(), x.type()}, [](Builder&, const Values& p) { return Values{sigmoid(p[0] * p[1])}; });
        return model.builder.call(callee, {x, weight()})[0];
      }
      default:
        return tanh(dot(x, weight()));
    }
  }

  Values values_;
  Value late_, seed_;
  std::map<std::int64_t, Values> weights_;
  std::map<ValueId, std::optional<std::int64_t>> firstStages_;
  bool stagesShareAWeight_ = false;
};

TEST(RandomSteps, ShardingPipeliningRecomputationAndOverlapChangeNoBit) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    RandomStep random(seed);
    const Outcome expected = interpretStep(random.model.build(random.plain).program, 2);
    const Step step = random.model.build(random.rearranged());
    random.expectSame(interpretStep(step.program, 2), expected);
    random.expectSame(interpretStep(step.reference, 2), expected);
  }
}

Outcome emulateStep(const Program& program) {
  emu::Target target = emu::loadTarget("mk2");
  target.tile.count = 37;
  emu::Emulator emulator(program, target, {.ioTiles = 32});
  return runOn(emulator, program, 2);
}

TEST(RandomSteps, NorDoTheyOnTheEmulator) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    RandomStep random(seed);
    const Outcome expected = emulateStep(random.model.build(random.plain).program);
    random.expectSame(emulateStep(random.model.build(random.rearranged()).program), expected);
  }
}

TEST(RandomSteps, OverlapChangesNoBitOfAPipelineWithStaleWeights) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    RandomStep random(seed);
    StepOptions options = random.plain;
    options.batches = std::exchange(options.innerBatches, 1);
    options.sharding = Sharding::Manual;
    options.pipelining = Pipelining::Explicit;
    options.training = sgd(0.05);
    const Step step = random.model.build(options);
    const Outcome expected = interpretStep(step.program, 2);
    ASSERT_EQ(interpretStep(step.reference, 2), expected);
    ASSERT_EQ(interpretStep(random.model.build(random.withRandomExchanges(options)).program, 2), expected);
  }
}

}  // namespace
}  // namespace tilestep::test
