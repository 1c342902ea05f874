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

struct Outcome {
  std::vector<Interval> intervals;
  std::vector<Tensor> values;
};

Outcome outcomeOf(const Program& program, const emu::Target& target, const RunOptions& options,
                  const emu::Faults& faults = {}) {
  emu::Emulator emulator(program, target, options);
  EventLog log;
  emulator.recorders = {&log};
  emulator.hardware().faults = faults;
  Outcome outcome{.values = runOnRandomInputs(emulator, program)};
  for (const traces::Event& event : log.events) {
    outcome.intervals.emplace_back(event.ipu, event.onIoTiles, event.start, event.end, event.step);
  }
  std::ranges::sort(outcome.intervals);
  return outcome;
}

Program systemProgram(unsigned seed) {
  return randomProgram(seed, {.dtype = seed % 2 == 0 ? DType::Float16 : DType::Float32,
                              .ops = 16,
                              .withState = true,
                              .ipus = 1 + seed % 3,
                              .replicas = 1 + seed / 3 % 4,
                              .withIoTiles = true});
}

TEST(Clocked, AgreesOnEveryValueAndOnTheStartAndEndOfEveryStep) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Program program = systemProgram(seed);
    const emu::Target target = randomMachine(seed);
    const Outcome stepped = outcomeOf(program, target, {.ioTiles = 2});
    const Outcome clocked = outcomeOf(program, target, {.clocked = true, .ioTiles = 2});
    ASSERT_FALSE(stepped.intervals.empty());
    ASSERT_EQ(clocked.intervals, stepped.intervals) << "seed " << seed;
    ASSERT_EQ(clocked.values, stepped.values) << "seed " << seed;
    ASSERT_EQ(outcomeOf(program, target, {.timingOnly = true, .ioTiles = 2}).intervals, stepped.intervals)
        << "seed " << seed;
  }
}

/// Every word that it moves, on a bus or on a link, ends up in its output.
const Program shuffle = streamed(
    {{DType::Int32, {16, 16}}},
    [](Builder&, const Values& in) { return Values{allReduce(OpKind::Add, -transpose(in[0], {1, 0}), {2})}; }, 2);

/// Spoils each of the things that `faultsFor(spoil)` shows to `spoil` in turn, and expects another output each time.
template <class MakeFaults>
void expectEveryFaultToShow(const MakeFaults& faultsFor) {
  emu::Target target = smallChip();
  target.collective.algorithm = "ring";
  const std::vector<Tensor> sound = outcomeOf(shuffle, target, {.clocked = true}).values;
  std::int64_t victim = 0;
  for (std::int64_t seen = 1; victim < seen; victim += 1 + seen / 40) {
    seen = 0;
    const emu::Faults faults = faultsFor([&](std::span<std::byte> bytes) {
      if (seen++ == victim) bytes[0] ^= std::byte{1};
    });
    EXPECT_NE(outcomeOf(shuffle, target, {.clocked = true}, faults).values, sound) << victim << " of " << seen;
  }
  EXPECT_GT(victim, 3);
}

TEST(Clocked, AWordThatIsSpoiltOnABusSpoilsTheOutput) {
  expectEveryFaultToShow([](const auto& spoil) {
    return emu::Faults{.onBus = [=](const emu::Step&, std::span<std::byte> word) { spoil(word); }};
  });
}

TEST(Clocked, APacketThatIsSpoiltOnALinkSpoilsTheOutput) {
  for (const std::string name : {"link", "hostLink"}) {
    expectEveryFaultToShow([&](const auto& spoil) {
      return emu::Faults{.onChannel = [=](const std::string& channel, std::span<std::byte> packet) {
        if (channel.starts_with(name)) spoil(packet);
      }};
    });
  }
}

TEST(Clocked, EachWorkerHasItsOwnShare) {
  const emu::Target target = smallChip();
  Ints issues;
  for (emu::Worker worker(target); worker.index < 6; ++worker.index) {
    issues.push_back(emu::copyCost(worker, 14).workerIssues.own - 33);
  }
  EXPECT_EQ(issues, (Ints{3, 3, 2, 2, 2, 2}));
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
    const Program program = systemProgram(seed);
    const auto cyclesOn = [&](emu::Target target) {
      // With these, every target gets the same device program.
      target.collective.algorithm = "ring";
      target.ipuLink.leastPacketBytes = 0_bytes;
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
