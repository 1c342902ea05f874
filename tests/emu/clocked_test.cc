#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "emu/lower/lower.h"
#include "emu/machine/simulation.h"
#include "tests/emu/harness.h"
#include "tests/emu/random_program.h"

namespace tilestep::test {
namespace {

using Interval = std::tuple<std::int64_t, bool, std::int64_t, std::int64_t, std::int64_t>;

std::vector<Interval> intervalsOf(const Program& program, const emu::Target& target, const RunOptions& options) {
  emu::Emulator emulator(program, target, options);
  EventLog log;
  emulator.recorders = {&log};
  emulator.run("main", {});
  std::vector<Interval> intervals;
  for (const traces::Event& event : log.events) {
    intervals.emplace_back(event.ipu, event.onIoTiles, event.start, event.end, event.step);
  }
  std::ranges::sort(intervals);
  return intervals;
}

Program systemProgram(unsigned seed) {
  return randomProgram(seed, {.dtype = seed % 2 == 0 ? DType::Float16 : DType::Float32,
                              .ops = 16,
                              .withState = true,
                              .ipus = 1 + seed % 3,
                              .replicas = 1 + seed / 3 % 2,
                              .withIoTiles = true});
}

/// A small chip that still has rows and columns.
emu::Target smallChip() {
  emu::Target target = mk2With(14);
  target.exchange.tilesPerRow = 8;
  target.exchange.cyclesPerColumn = 3_cycles;
  return target;
}

void expectAgreement(unsigned firstSeed, unsigned endSeed) {
  for (unsigned seed = firstSeed; seed < endSeed; ++seed) {
    const Program program = systemProgram(seed);
    const std::vector<Interval> fast = intervalsOf(program, smallChip(), {.timingOnly = true, .ioTiles = 2});
    ASSERT_FALSE(fast.empty());
    ASSERT_EQ(intervalsOf(program, smallChip(), {.timingOnly = true, .clocked = true, .ioTiles = 2}), fast)
        << "seed " << seed;
  }
}

TEST(Clocked, AgreesOnTheStartAndEndOfEveryStep) { expectAgreement(0, 20); }

// Run with --gtest_also_run_disabled_tests.
TEST(Clocked, DISABLED_AgreesOnManyMorePrograms) { expectAgreement(20, 200); }

TEST(Clocked, GivesTheSameValues) {
  EXPECT_TRUE(matchesInterpreter(randomProgram(3, {}), smallChip(), {.clocked = true}));
}

const Program product =
    streamed({{DType::Float32, {24, 24}}}, [](Builder&, const Values& in) { return Values{matmul(-in[0], in[0])}; });

/// What the clocked mode says about the product's first exchange once `spoil` has been at its messages.
std::string verdictOn(const std::function<void(emu::Message&)>& spoil) {
  const RunOptions options{.timingOnly = true, .clocked = true};
  emu::DeviceProgram device = emu::lower(product, smallChip(), options);
  const auto step =
      std::ranges::find_if(device.steps, [](const emu::Step& any) { return any.as<emu::Exchange>() != nullptr; });
  emu::Transfer& transfer = std::get<emu::Exchange>(step->action).transfers[0];
  emu::TransferPlan plan = *transfer.plan;
  std::ranges::for_each(plan.messages, spoil);
  transfer.plan = std::make_shared<emu::TransferPlan>(plan);
  emu::Hardware hardware(device, true);
  try {
    emu::simulate(device, hardware, options, device.entries["main"], {}, {});
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "";
}

TEST(Clocked, AssertsTheRulesOfTheHardware) {
  EXPECT_EQ(verdictOn([](emu::Message&) {}), "");
  EXPECT_THAT(verdictOn([](emu::Message& message) { message.start = 0_cycles; }),
              testing::ContainsRegex("one source at a time|one word a cycle"));
  EXPECT_THAT(verdictOn([](emu::Message& message) { message.targetOffset += 4096; }),
              testing::HasSubstr("reach outside"));
}

TEST(Clocked, WritesWaveformsOfTheChosenTilesAndCycles) {
  const std::string path = testing::TempDir() + "tilestep_waves.vcd";
  const Program negate = streamed({{DType::Float32, {8}}}, [](Builder&, const Values& in) { return Values{-in[0]}; });
  emu::Emulator emulator(
      negate, smallChip(),
      {.timingOnly = true, .clocked = true, .vcd = path, .vcdTiles = {{0, 1}}, .vcdCycles = {{100, 2000}}});
  emulator.run("main", {});
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  std::remove(path.c_str());
  EXPECT_THAT(text.str(), testing::AllOf(testing::HasSubstr("tile0"), testing::Not(testing::HasSubstr("tile1")),
                                         testing::HasSubstr("hostLink0")));
  // The link is taken after the begin step. The load ends at 155 + 10 + 1,500 + 87, and the workers start 93 later.
  EXPECT_THAT(text.str(), testing::AllOf(testing::HasSubstr("#155\n"), testing::HasSubstr("#1752\n"),
                                         testing::HasSubstr("#1845\n")));
  EXPECT_THAT(text.str(), testing::Not(testing::HasSubstr("#2001\n")));
}

TEST(Links, MoreBandwidthOrLessLatencyNeverCostsCycles) {
  const std::vector<std::function<void(emu::Target&)>> improvements{
      [](emu::Target& target) { target.hostLink.bytesPerSecond *= 1.5; },
      [](emu::Target& target) { target.ipuLink.bytesPerSecond *= 3; },
      [](emu::Target& target) { target.hostLink.latencyCycles -= 700_cycles; },
      [](emu::Target& target) { target.ipuLink.hopCycles -= 200_cycles; },
      [](emu::Target& target) { target.sync.externalCycles -= 500_cycles; },
  };
  const RunOptions options{.timingOnly = true, .ioTiles = 2};
  for (unsigned seed = 0; seed < 60; ++seed) {
    // The planners never look at the links, so every target gets the same device program.
    const Program program = systemProgram(seed);
    const auto cyclesOn = [&](const emu::Target& target) {
      emu::Emulator emulator(program, target, options);
      emulator.run("main", {});
      return emulator.cycles();
    };
    const std::int64_t before = cyclesOn(smallChip());
    for (const auto& improve : improvements) {
      emu::Target better = smallChip();
      improve(better);
      ASSERT_LE(cyclesOn(better), before) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace tilestep::test
