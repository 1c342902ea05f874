#include <gmock/gmock.h>

#include "ir/base/error.h"
#include "tests/emu/harness.h"
#include "tests/emu/random_program.h"
#include "traces/summary.h"

namespace tilestep::test {
namespace {

/// Counts the events that are simulated, and lets periods be skipped or not.
class Onlooker final : public traces::Recorder {
 public:
  explicit Onlooker(bool allowsSkips) : allowsSkips_(allowsSkips) {}

  std::int64_t events = 0;
  Ints linkLoads;

  void beginRun(const std::string& /*entry*/) override {}
  void record(const traces::Event& /*event*/) override { ++events; }
  void recordLinks(const std::vector<traces::LinkLoad>& loads) override {
    for (const traces::LinkLoad& load : loads) {
      linkLoads.insert(linkLoads.end(), {load.bytes, load.packets, load.busyCycles});
    }
  }
  void endRun(std::int64_t /*cycles*/) override {}
  Repeater beginPeriod() override {
    return allowsSkips_ ? Repeater([](std::int64_t) {}) : nullptr;
  }

 private:
  bool allowsSkips_;
};

struct Outcome {
  std::int64_t cycles;
  std::int64_t events;
  Ints figures;
};

Outcome timed(const Program& program, const emu::Target& target, bool allowsSkips, std::int64_t ioTiles = 2) {
  emu::Emulator emulator(program, target, {.timingOnly = true, .ioTiles = ioTiles});
  traces::Analyser analyser(emulator.staticProgram());
  Onlooker onlooker(allowsSkips);
  emulator.recorders = {&analyser, &onlooker};
  emulator.run("main", {});
  const traces::Summary& summary = analyser.summary();
  Ints figures = onlooker.linkLoads;
  for (const traces::IpuSummary& ipu : summary.ipus) {
    const auto& [compute, exchange, ipuLink, hostIo, wait] = ipu.breakdown;
    const auto& [total, hidden, onComputeTiles, before, after, atHandOver, atOtherIpus] = ipu.hostTime;
    figures.insert(figures.end(),
                   {ipu.overlapCycles, ipu.computeSetCycles, ipu.midCycles, compute, exchange, ipuLink, hostIo, wait,
                    total, hidden, onComputeTiles, before, after, atHandOver, atOtherIpus});
  }
  for (const traces::OperationCost& cost : summary.operations) figures.insert(figures.end(), {cost.index, cost.cycles});
  return {summary.cycles, onlooker.events, figures};
}

TEST(SteadyState, ChangesNoFigureOfARandomProgram) {
  int shortened = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    const bool isNested = seed % 5 == 0;
    const Program program = randomProgram(seed, {.ops = isNested ? 6 : 14,
                                                 .withState = true,
                                                 .ipus = 1 + seed % 3,
                                                 .replicas = 1 + seed / 3 % 4,
                                                 .withIoTiles = true,
                                                 .mostlyNested = isNested,
                                                 .batches = isNested ? 30 : 100 + seed,
                                                 .tripFactor = isNested ? 100 : 1});
    emu::Target target = randomMachine(seed);
    target.hostLink.ipus = 1 + seed % 4;
    const Outcome whole = timed(program, target, false), skipping = timed(program, target, true);
    ASSERT_EQ(skipping.cycles, whole.cycles) << "seed " << seed;
    ASSERT_EQ(skipping.figures, whole.figures) << "seed " << seed;
    shortened += 2 * skipping.events < whole.events ? 1 : 0;
  }
  EXPECT_GT(shortened, 40);  // Most of the others branch on a counter.
}

Program repeatedAdds(std::int64_t outerTrips, std::int64_t innerTrips) {
  const TensorType type{DType::Float32, {64}};
  return streamed({type}, [&](Builder& builder, const Values& inputs) {
    const GraphId add = builder.subgraph("add", {type}, [](Builder&, const Values& x) { return Values{x[0] + 1}; });
    const GraphId adds = builder.subgraph(
        "adds", {type}, [&](Builder& inner, const Values& x) { return inner.loop(add, innerTrips, x); });
    return builder.loop(adds, outerTrips, inputs);
  });
}

TEST(SteadyState, CountsNestedLoopsInAFewEvents) {
  const auto cycles = [](std::int64_t outer, std::int64_t inner) {
    return timed(repeatedAdds(outer, inner), smallChip(), false, 0).cycles;
  };
  const std::int64_t add = (cycles(2, 3) - cycles(2, 2)) / 2, trip = cycles(3, 2) - cycles(2, 2);
  const Outcome many = timed(repeatedAdds(100'002, 100'002), smallChip(), true, 0);
  EXPECT_EQ(many.cycles, cycles(2, 2) + 100'000 * trip + std::int64_t{100'002} * 100'000 * add);
  EXPECT_LT(many.events, 1000);
}

TEST(SteadyState, RefusesARunBeyondTheClocksRange) {
  EXPECT_THAT([] { timed(repeatedAdds(2'000'000'000, 2'000'000'000), smallChip(), true, 0); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("over 100 days")));
}

}  // namespace
}  // namespace tilestep::test
