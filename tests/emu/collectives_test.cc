#include <gmock/gmock.h>

#include "emu/lower/collectives/algorithms.h"
#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using testing::HasSubstr;

const std::vector<std::string> algorithms{"auto",     "ring", "opposed-rings", "meet-in-middle", "halving-doubling",
                                          "broadcast"};

emu::Target targetWith(const std::string& algorithm, std::int64_t tiles = 5) {
  emu::Target target = mk2With(tiles);
  target.collective.algorithm = algorithm;
  return target;
}

Program everyCollective(DType dtype, std::int64_t width, ReplicaGroups groups, std::int64_t replicas) {
  return streamed(
      {{dtype, {groups.size, width}}},
      [&](Builder&, const Values& in) {
        const Value row = reduceScatter(OpKind::Max, in[0], groups);
        Values results{allReduce(OpKind::Add, in[0], groups), row, allGather(row, groups), allToAll(in[0], groups)};
        if (isFloat(dtype)) {
          results.insert(results.end(), {allReduceMean(in[0], groups), reduceScatterMean(in[0], groups)});
        }
        return results;
      },
      replicas);
}

TEST(Collectives, EveryAlgorithmGivesTheInterpretersValuesForAnyGroup) {
  for (const std::string& algorithm : algorithms) {
    for (std::int64_t size = 1; size <= 13; ++size) {
      const std::int64_t stride = 1 + size % 2, width = 1 + size * 37 % 150;
      const DType dtype = std::array{DType::Int32, DType::Float32, DType::Int8, DType::Float64}.at(size % 4);
      EXPECT_TRUE(matchesInterpreter(everyCollective(dtype, width, {size, stride}, size * stride),
                                     targetWith(algorithm), {}, 1e-5))
          << algorithm << " of " << size;
    }
  }
}

TEST(Collectives, GroupsThatSpanRacksGiveTheSameValues) {
  for (const ReplicaGroups groups : {ReplicaGroups{12, 1}, {6, 2}, {6, 1}, {3, 4}, {4, 3}}) {
    emu::Target target = targetWith("auto");
    target.gatewayLink.ipusPerRack = 4;
    EXPECT_TRUE(matchesInterpreter(everyCollective(DType::Float32, 23, groups, 12), target, {}, 1e-5)) << groups.size;
  }
}

TEST(Collectives, AnAllReduceHasTheBitsOfAReduceScatterAndAnAllGather) {
  for (const std::int64_t width : {3, 700}) {
    const Program program = streamed(
        {{DType::Float16, {6, width}}},
        [](Builder&, const Values& in) {
          return Values{allReduce(OpKind::Add, in[0], {6}), allGather(reduceScatter(OpKind::Add, in[0], {6}), {6})};
        },
        6);
    for (const std::string& algorithm : algorithms) {
      emu::Target target = targetWith(algorithm);
      target.gatewayLink.ipusPerRack = width == 3 ? 3 : 64;
      emu::Emulator emulator(program, target);
      const std::vector<Tensor> results = runOnRandomInputs(emulator, program);
      EXPECT_EQ(std::ranges::count(results, results[0]), 12) << algorithm << " of " << width;
    }
  }
}

/// The cycles of each link exchange of an all-reduce.
Ints roundsOf(const emu::Target& target, std::int64_t replicas, std::int64_t bytes) {
  const Program program = streamed(
      {},
      [&](Builder& main, const Values&) {
        const TensorType type{DType::Int32, {bytes / 4}};
        allReduce(OpKind::Add, main.read(main.program().add(Variable{"x", type, Tensor::scalar(type.dtype, 0)})),
                  {replicas});
        return Values{};
      },
      replicas);
  emu::Emulator emulator(program, target, {.timingOnly = true});
  EventLog log;
  emulator.recorders = {&log};
  emulator.run("main", {});
  Ints rounds;
  for (const traces::Event& event : log.events) {
    const bool isOverLinks = emulator.staticProgram().steps[event.step].kind == traces::StepKind::LinkExchange;
    if (event.ipu == 0 && isOverLinks) rounds.push_back(event.end - event.start);
  }
  return rounds;
}

/// A sync and a link each take 100 cycles, and a link moves a byte a cycle.
emu::Target idealMachine(const std::string& algorithm, const std::string& topology) {
  emu::Target target = targetWith(algorithm, 16);
  target.clockHz = target.ipuLink.bytesPerSecond = 1e9;
  target.ipuLink.topology = topology;
  target.sync.externalCycles = target.ipuLink.railCycles = target.ipuLink.rungCycles = target.ipuLink.hopCycles =
      100_cycles;
  return target;
}

TEST(Collectives, EachAlgorithmHasItsTextbookCostOnAnIdealSwitch) {
  // A round costs a sync and two links, and then its bytes on each member's one link. A share is an eighth.
  constexpr std::int64_t latency = 300, bytes = 65536, share = bytes / 8;
  const auto rounds = [](const std::string& algorithm) {
    return roundsOf(idealMachine(algorithm, "switch"), 8, bytes);
  };
  constexpr std::int64_t one = latency + share, two = latency + 2 * share, four = latency + 4 * share;
  EXPECT_EQ(rounds("ring"), Ints(14, one));
  EXPECT_EQ(rounds("opposed-rings"), Ints(14, one));
  EXPECT_EQ(rounds("meet-in-middle"), (Ints{one, two, two, two, two, two, two, one}));
  EXPECT_EQ(rounds("halving-doubling"), (Ints{four, two, one, one, two, four}));
  EXPECT_EQ(rounds("broadcast"), Ints{latency + 7 * bytes});
}

TEST(Collectives, RingsFollowNeighbouringLinksBothWays) {
  constexpr std::int64_t latency = 200, bytes = 65536, share = bytes / 8;
  const std::string scrambled = "[[0, 5], [5, 2], [2, 7], [7, 1], [1, 4], [4, 6], [6, 3], [3, 0]]";
  for (const std::string& topology : std::vector<std::string>{"ladder", "torus", scrambled}) {
    EXPECT_EQ(roundsOf(idealMachine("ring", topology), 8, bytes), Ints(14, latency + share)) << topology;
    EXPECT_EQ(roundsOf(idealMachine("opposed-rings", topology), 8, bytes), Ints(14, latency + share / 2)) << topology;
    EXPECT_EQ(roundsOf(idealMachine("meet-in-middle", topology), 8, bytes), Ints(8, latency + share)) << topology;
  }
}

TEST(Collectives, AnAllReduceAcrossRacksHasThreePhases) {
  emu::Target target = idealMachine("ring", "ladder");
  target.gatewayLink = {.ipusPerRack = 4, .ipus = 1, .bytesPerSecond = 5e8, .latencyCycles = 1000_cycles};
  // A quarter goes round each rack, and an eighth between the two, at half the rate.
  constexpr std::int64_t inRack = 200 + 16384, across = 1100 + 2 * 8192;
  EXPECT_EQ(roundsOf(target, 8, 65536), (Ints{inRack, inRack, inRack, across, across, inRack, inRack, inRack}));
}

TEST(Collectives, AUsersAlgorithmRunsAndAFaultyOneIsRefused) {
  const auto run = [](const emu::CollectiveAlgorithm& algorithm) {
    emu::registerCollectiveAlgorithm("mine", algorithm);
    return matchesInterpreter(everyCollective(DType::Int32, 9, {3}, 3), targetWith("mine"));
  };
  const auto faultOf = [&](const emu::Rounds& rounds) {
    return errorOf([&] { run([=](std::int64_t) { return rounds; }); });
  };
  EXPECT_TRUE(run([](std::int64_t) { return emu::Rounds{{{{1, -1}}, {{2, -1}}}}; }));
  EXPECT_THAT(faultOf({{{{1, 1}}}}), HasSubstr("'mine' is at fault for 3 members: it never sends lane 0 of slot 2"));
  EXPECT_THAT(faultOf({{{{1, 1}}, {{2, 1}}}}), HasSubstr("sends slot 2 into slot 1, which no later round passes on"));
  EXPECT_THAT(faultOf({{{{1, 1}}, {{1, 1}, {2, 2}}}}), HasSubstr("sends slot 1 twice"));
  EXPECT_THAT(faultOf({{{{3, 1}}}}), HasSubstr("slots are from 1 to 2"));
  EXPECT_THAT(errorOf([] { emu::registerCollectiveAlgorithm("ring", emu::ringRounds); }), HasSubstr("Tilestep's own"));
}

}  // namespace
}  // namespace tilestep::test
