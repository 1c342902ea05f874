#include "tests/emu/harness.h"
#include "tests/emu/random_program.h"

namespace tilestep::test {
namespace {

/// Shifted by --gtest_random_seed under --gtest_shuffle, for a longer hunt than CI makes.
unsigned firstSeed() { return GTEST_FLAG_GET(shuffle) ? 1000 * testing::UnitTest::GetInstance()->random_seed() : 0; }

class OnTiles : public testing::TestWithParam<std::int64_t> {};

TEST_P(OnTiles, IntegerGraphsGiveTheInterpretersValuesExactly) {
  constexpr std::array dtypes{DType::Int32, DType::Int8, DType::Int64, DType::UInt16};
  for (unsigned seed = firstSeed(); seed < firstSeed() + 100; ++seed) {
    ASSERT_TRUE(matchesInterpreter(randomProgram(seed, {.dtype = dtypes.at(seed % 4)}), mk2With(GetParam())))
        << "seed " << seed;
  }
}

TEST_P(OnTiles, FloatGraphsGiveTheInterpretersValues) {
  const std::array<std::pair<DType, double>, 4> tolerances{
      {{DType::Float32, 1e-4}, {DType::Float64, 1e-12}, {DType::Float16, 2e-2}, {DType::BFloat16, 1e-1}}};
  for (unsigned seed = firstSeed(); seed < firstSeed() + 60; ++seed) {
    const auto [dtype, tolerance] = tolerances.at(seed % 4);
    ASSERT_TRUE(matchesInterpreter(randomProgram(seed, {.dtype = dtype}), mk2With(GetParam()), {}, tolerance))
        << "seed " << seed;
  }
}

TEST_P(OnTiles, ProgramsWithStateAndControlFlowOnSeveralIpusDoToo) {
  for (unsigned seed = firstSeed(); seed < firstSeed() + 60; ++seed) {
    const std::int64_t ioTiles = seed % 2 == 0 ? 0 : 1 + seed % 5;
    const Program program = randomProgram(
        seed, {.withState = true, .ipus = 1 + seed % 3, .replicas = 1 + seed / 3 % 4, .withIoTiles = ioTiles > 0});
    ASSERT_TRUE(matchesInterpreter(program, mk2With(GetParam() + ioTiles), {.ioTiles = ioTiles})) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Emulator, OnTiles, testing::Values(1, 4, 7, 64));

TEST(Frames, DeeplyNestedCallsLoopsAndBranchesOverwriteNothingLive) {
  for (unsigned seed = firstSeed(); seed < firstSeed() + 400; ++seed) {
    const Program program = randomProgram(seed, {.ops = 4, .mostlyNested = true});
    ASSERT_TRUE(matchesInterpreter(program, mk2With(1 + seed % 4))) << "seed " << seed;
  }
}

TEST(LowerBounds, NoStepBeatsItsOwn) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Program program = randomProgram(
        seed, {.dtype = DType::Float32, .withState = true, .ipus = 2, .replicas = 2, .withIoTiles = true});
    emu::Emulator emulator(program, mk2With(20), {.timingOnly = true, .ioTiles = 4});
    EventLog log;
    emulator.recorders = {&log};
    emulator.run("main", {});
    ASSERT_FALSE(log.events.empty());
    for (const traces::Event& event : log.events) {
      const traces::Step& step = emulator.staticProgram().steps[event.step];
      ASSERT_GE(event.end - event.start, step.lowerBound) << step.name << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace tilestep::test
