#include <gmock/gmock.h>

#include <algorithm>

#include "emu/machine/hardware.h"
#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/passes/probes.h"
#include "tests/emu/harness.h"
#include "tests/emu/random_program.h"

namespace tilestep::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const TensorType matrix{DType::Int32, {48, 48}};

Program timesWeights() {
  return streamed({matrix}, [](Builder& main, const Values& in) {
    const VariableId weights = main.program().add(Variable{"weights", matrix, Tensor::scalar(DType::Int32, 3)});
    return Values{matmul(in[0] + 1, main.read(weights))};
  });
}

std::vector<Tensor> groundTruth(const Program& program) {
  return runOnRandomInputs(*interp::makeInterpreter(program), program);
}

TEST(Faults, ADroppedMessageGivesAWrongOutput) {
  const Program program = timesWeights();
  emu::Emulator emulator(program, mk2With(16));
  int dropped = 0;
  emulator.hardware().faults.dropsMessage = [&](const emu::Step&, std::int64_t) { return dropped++ == 0; };
  EXPECT_NE(runOnRandomInputs(emulator, program), groundTruth(program));
  EXPECT_EQ(runOnRandomInputs(emulator, program), groundTruth(program));
}

TEST(Faults, AFlippedBitOfSramGivesAWrongOutput) {
  const Program program = timesWeights();
  emu::Emulator emulator(program, mk2With(16));
  EXPECT_EQ(runOnRandomInputs(emulator, program), groundTruth(program));
  const emu::Buffer& weights = *std::ranges::find(emulator.deviceProgram().buffers, "weights", &emu::Buffer::name);
  *emulator.hardware().sram(0).at(weights.tiles.first + 1, weights.address) ^= std::byte{4};
  EXPECT_NE(runOnRandomInputs(emulator, program), groundTruth(program));
  const Ints stored = emulator.read(VariableId{0}, 0).toInts();
  EXPECT_EQ(std::ranges::count(stored, 7), 1);
}

TEST(Memory, WithNextToNoneEveryProgramIsRefusedCleanly) {
  emu::Target target = mk2With(4);
  target.tile.memoryBytes = 64_bytes;
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Program program =
        streamed({matrix}, [](Builder&, const Values& in) { return Values{reduceSum(in[0], {0, 1})}; });
    const emu::Emulator emulator(seed == 0 ? program : randomProgram(seed, {.dtype = DType::Float64}), target);
    EXPECT_THAT(errorOf([&] { emulator.checkFits(); }), HasSubstr("does not fit")) << "seed " << seed;
  }
}

/// Of a machine of one tile, without its stacks and code.
std::int64_t peakBytes(const emu::Emulator& emulator) {
  std::int64_t bytes = emulator.staticProgram().memory[0].includingGaps[0];
  for (const emu::CodeSegment& segment : emulator.deviceProgram().code) bytes -= segment.byTile[0].count();
  return bytes;
}

TEST(Memory, DeadTensorsGiveTheirRoomBack) {
  const Program program = streamed({{DType::Float32, {64, 64}}}, [](Builder&, const Values& in) {
    Value x = in[0];
    for (int layer = 0; layer < 20; ++layer) x = scan(OpKind::Max, x, 1);
    return Values{x};
  });
  EXPECT_EQ(peakBytes(emu::Emulator(program, mk2With(1))), 2 * 64 * 64 * 4);
}

TEST(Memory, VariablesAreUpdatedInPlace) {
  const TensorType ring{DType::Float32, {8, 512}};
  const Program program = streamed({{DType::Int32, {}}}, [&](Builder& main, const Values& in) {
    const VariableId state = main.program().add(Variable{"state", ring, Tensor::scalar(DType::Float32, 1)});
    main.write(state, put(main.read(state) * 2, in[0], main.fill({DType::Float32, {512}}, 5), 0));
    return Values{};
  });
  EXPECT_LT(peakBytes(emu::Emulator(program, mk2With(1))), ring.bytes() * 5 / 4);
}

TEST(Memory, AVariableGoesRoundALoopAndThroughACallInPlace) {
  const Program program = streamed({}, [&](Builder& main, const Values&) {
    const VariableId state = main.program().add(Variable{"state", matrix, Tensor::scalar(DType::Int32, 1)});
    const GraphId doubling =
        main.subgraph("doubling", {matrix}, [](Builder&, const Values& x) { return Values{x[0] * 2}; });
    const GraphId negating =
        main.subgraph("negating", {matrix}, [](Builder&, const Values& x) { return Values{-x[0]}; });
    main.write(state, main.loop(doubling, 3, {main.read(state)})[0]);
    main.write(state, main.call(negating, {main.read(state)})[0]);
    return Values{};
  });
  emu::Emulator emulator(program, mk2With(1));
  emulator.run("main", {});
  EXPECT_EQ(emulator.read(VariableId{0}, 0).toInts(), Ints(48 * 48, -8));
  EXPECT_EQ(peakBytes(emulator), matrix.bytes());
}

/// A graph that fills a buffer of its own from the host, and has no arguments or results.
GraphId discardingLoad(Builder& builder) {
  const StreamId stream = builder.program().add(Stream{"discarded", matrix});
  return builder.subgraph("discard", {}, [&](Builder& inner, const Values&) {
    inner.load(stream);
    return Values{};
  });
}

TEST(Memory, ACallThatEndsALoopSparesWhatTheNextTripReads) {
  const Program program = streamed({}, [](Builder& main, const Values&) {
    const GraphId discard = discardingLoad(main);
    const StreamId out = main.program().add(Stream{"out", matrix, Direction::ToHost});
    const GraphId body = main.subgraph("body", {matrix}, [&](Builder& inner, const Values& fixed) {
      inner.store(out, fixed[0]);
      return inner.call(discard, {});
    });
    main.call(discard, {});
    return main.loop(body, 3, {main.load(main.program().add(Stream{"fixed", matrix}))});
  });
  EXPECT_TRUE(matchesInterpreter(program, mk2With(1)));
}

TEST(Memory, ACallThatEndsARoutineSparesItsResult) {
  const Program program = streamed({}, [](Builder& main, const Values&) {
    const GraphId discard = discardingLoad(main);
    const GraphId callee = main.subgraph("callee", {}, [&](Builder& inner, const Values&) {
      inner.call(discard, {});
      const Value loaded = inner.load(main.program().add(Stream{"kept", matrix}));
      inner.call(discard, {});
      return Values{loaded};
    });
    return Values{main.call(callee, {})[0], main.call(callee, {})[0]};
  });
  EXPECT_TRUE(matchesInterpreter(program, mk2With(1)));
}

TEST(Memory, AnArgumentThatOnlyALoopReadsSurvivesEveryTrip) {
  const Program program = streamed({matrix}, [](Builder& main, const Values& in) {
    const StreamId out = main.program().add(Stream{"out", matrix, Direction::ToHost});
    const GraphId body = main.subgraph("body", {matrix}, [&](Builder& inner, const Values& fixed) {
      inner.store(out, fixed[0]);
      inner.store(out, inner.load(main.program().add(Stream{"other", matrix})));
      return Values{};
    });
    const GraphId callee = main.subgraph(
        "callee", {matrix}, [&](Builder& inner, const Values& given) { return inner.loop(body, 3, given); });
    main.call(callee, in);
    return main.call(callee, {in[0] + 1});
  });
  EXPECT_TRUE(matchesInterpreter(program, mk2With(1)));
}

TEST(Observing, SeesInsideFusedVerticesAndChangesNoCycle) {
  Program program = streamed({matrix}, [](Builder&, const Values& in) { return Values{(in[0] + 1) * 2}; });
  passes::markProbes(program);
  const auto observed = [](Engine& engine) {
    std::map<ProbeId, Tensor> seen;
    engine.run("main", {.load = [](StreamId, std::int64_t) { return Tensor::fromInts(matrix, range(48 * 48)); },
                        .store = [](StreamId, std::int64_t, const Tensor&) {},
                        .observe = [&](ProbeId probe, std::int64_t, const Tensor& value) { seen[probe] = value; }});
    return seen;
  };
  emu::Emulator watched(program, mk2With(7), {.backend = Backend::Check}), unwatched(program, mk2With(7));
  EXPECT_EQ(observed(watched), observed(*interp::makeInterpreter(program)));
  EXPECT_EQ(observed(watched).size(), 2);
  EXPECT_TRUE(observed(unwatched).empty());
  EXPECT_EQ(watched.cycles(), unwatched.cycles());
}

TEST(Memory, RowsWindowsAndUpdatesTooLongForATileAreDoneInPieces) {
  emu::Target target = mk2With(64);
  target.tile.memoryBytes = 28_KiB;
  const std::vector<GraphBody> bodies{
      [](Builder&, const Values& in) { return Values{scan(OpKind::Add, in[0], 1), scan(OpKind::Min, in[0], 1)}; },
      [](Builder&, const Values& in) {
        const Sorted down = sort(in[0], 1, true);
        return Values{down.values, down.positions};
      },
      [](Builder&, const Values& in) {
        return Values{put(in[0], sliceAxis(in[0], 0, 0, 1), reshape(-in[0], {2, 1, -1}), 1)};
      },
      [](Builder&, const Values& in) {
        return Values{windowReduce(OpKind::Max, reshape(in[0], {106, 61}), {90, 50}, {3, 1}, {1, 1})};
      },
  };
  for (const GraphBody& body : bodies) {
    EXPECT_TRUE(matchesInterpreter(streamed({{DType::Int32, {2, 53 * 61}}}, body), target));
  }
}

TEST(Lowering, SummationOrderDoesNotDependOnLayouts) {
  const auto outputsOf = [](bool transposeFirst) {
    const Program program = streamed({{DType::Float32, {300, 200}}}, [&](Builder&, const Values& in) {
      const Value x =
          transposeFirst ? transpose(sort(transpose(in[0], {1, 0}), 0).values, {1, 0}) : sort(in[0], 1).values;
      const Value same = transposeFirst ? reverse(reverse(x, {0}) * 1, {0}) : x;
      return Values{reduceSum(same, {0}), reduceSum(same, {0, 1}), matmul(transpose(same, {1, 0}), same)};
    });
    emu::Emulator emulator(program, mk2With(64));
    return runOnRandomInputs(emulator, program);
  };
  EXPECT_EQ(outputsOf(true), outputsOf(false));
}

TEST(Lowering, ALoopIsLoweredOnceHoweverLong) {
  const auto stepsFor = [](std::int64_t trips) {
    const Program program = streamed({matrix}, [&](Builder& main, const Values& in) {
      return main.loop(
          main.subgraph("body", {matrix}, [](Builder&, const Values& x) { return Values{matmul(x[0], x[0])}; }), trips,
          in);
    });
    return emu::Emulator(program, mk2With(16)).staticProgram().steps.size();
  };
  EXPECT_EQ(stepsFor(100'000), stepsFor(10));
}

/// Runs `ifTrue` on the replicas for which `condition` holds.
Program branching(const std::function<Value(Builder&, Value)>& condition, const GraphBody& ifTrue,
                  std::int64_t replicas) {
  return streamed(
      {{DType::Int32, {}}},
      [&](Builder& main, const Values& in) {
        const GraphId taken = main.subgraph("taken", {in[0].type()}, ifTrue);
        const GraphId skipped = main.subgraph("skipped", {in[0].type()}, [](Builder&, const Values& x) { return x; });
        return main.branch(condition(main, in[0]), taken, skipped, in);
      },
      replicas);
}

TEST(Branches, OnHostDataRunWithValuesButNotTimingOnly) {
  const Program program =
      branching([](Builder&, Value x) { return x < 5; }, [](Builder&, const Values& x) { return Values{-x[0]}; }, 4);
  emu::Emulator emulator(program, mk2With(4));
  EXPECT_EQ(runOnRandomInputs(emulator, program), groundTruth(program));
  EXPECT_THAT(errorOf([&] { emu::Emulator(program, mk2With(4), {.timingOnly = true}).checkFits(); }),
              HasSubstr("comes from the host"));
}

TEST(Collectives, SubgroupsThenAll) {
  const Program program = streamed(
      {},
      [](Builder& main, const Values&) {
        const Value pairs = allReduce(OpKind::Add, main.primitive(OpKind::ReplicaIndex, {})[0] + 1, {2, 1});
        return Values{pairs, allReduce(OpKind::Add, pairs, {4, 1})};
      },
      4);
  std::vector<Tensor> expected;
  for (const std::int64_t value : {3, 3, 7, 7, 20, 20, 20, 20}) expected.push_back(ints({}, {value}));
  emu::Emulator emulator(program, mk2With(4));
  EXPECT_EQ(runOnRandomInputs(emulator, program), expected);
  EXPECT_EQ(groundTruth(program), expected);
}

TEST(Collectives, AMissingMemberIsADeadlockThatSaysWhoWaitsForWhom) {
  const Program program =
      branching([](Builder& main, Value) { return main.primitive(OpKind::ReplicaIndex, {})[0] < 3; },
                [](Builder&, const Values& x) { return Values{allReduce(OpKind::Add, x[0], {2, 1})}; }, 4);
  emu::Emulator emulator(program, mk2With(4));
  const auto saysSo = AllOf(HasSubstr("replica 2 waits at"), HasSubstr("for replica 3 (finished)"));
  EXPECT_THAT(errorOf([&] { runOnRandomInputs(emulator, program); }), saysSo);
  EXPECT_THAT(errorOf([&] { groundTruth(program); }), saysSo);
}

TEST(Runs, AHostThatThrowsLeavesTheMachineUsable) {
  const Program program = timesWeights();
  emu::Emulator emulator(program, mk2With(4));
  const RunHooks failing{.load = [](StreamId, std::int64_t) -> Tensor { throw std::out_of_range("no data"); }};
  EXPECT_THROW(emulator.run("main", failing), std::out_of_range);
  EXPECT_EQ(runOnRandomInputs(emulator, program), groundTruth(program));
}

double onlyOutput(const GraphBody& body, const RunOptions& options) {
  const Program program = streamed({}, body);
  emu::Emulator emulator(program, mk2With(1), options);
  return runOnRandomInputs(emulator, program)[0].item();
}

TEST(Numbers, HalfPartialsLoseWhatFloatPartialsKeep) {
  // 2,048 and then 64 runs of 16 products that each add up to 0.5, which is lost beside 2,048 in float16.
  const auto body = [](Builder& main, const Values&) {
    std::vector<double> values(16 + 1024, 0x1p-5);
    std::fill_n(values.begin(), 16, 128);
    const Value x = main.constant(Tensor::fromDoubles({DType::Float16, {std::ssize(values)}}, values));
    return Values{matmul(x, fullLike(x, 1))};
  };
  EXPECT_EQ(onlyOutput(body, {}), 2080);
  EXPECT_EQ(onlyOutput(body, {.partials = Partials::Half}), 2048);
}

TEST(Numbers, HalfPartialsThatRoundAtRandomAreUnbiasedAndOverflow) {
  const auto meanSum = [](double firstTerms, double laterTerms) {
    const auto body = [&](Builder& main, const Values&) {
      std::vector<double> values(16 + 1024, laterTerms);
      std::fill_n(values.begin(), 16, firstTerms);
      const Value x = main.constant(Tensor::fromDoubles({DType::Float16, {std::ssize(values)}}, values));
      return Values{reduceMean(widen(matmul(x, main.fill({DType::Float16, {std::ssize(values), 64}}, 1))), {0})};
    };
    RunOptions options{.seed = 1, .stochasticRounding = true};
    options.partials = Partials::Half;
    return onlyOutput(body, options);
  };
  // Each of 64 runs adds 2 with a chance of a quarter, so the mean of 64 sums deviates by 0.87.
  EXPECT_NEAR(meanSum(128, 0x1p-5), 2080, 4);
  // The first run gives 131,072, and the others would take it back to 0.
  EXPECT_EQ(meanSum(8192, -128), std::numeric_limits<double>::infinity());
}

TEST(Numbers, StochasticRoundingIsUnbiasedAndSeeded) {
  // Float16 steps by 2 here, so a quarter of the sums should round up.
  const auto body = [](Builder& main, const Values&) {
    return Values{reduceMean(widen(main.fill({DType::Float16, {10'000}}, 2048) + 0.5) - 2048, {0})};
  };
  const double first = onlyOutput(body, {.seed = 1, .stochasticRounding = true});
  EXPECT_EQ(onlyOutput(body, {}), 0);
  EXPECT_NEAR(first, 0.5, 0.04);
  EXPECT_EQ(onlyOutput(body, {.seed = 1, .stochasticRounding = true}), first);
  EXPECT_NE(onlyOutput(body, {.seed = 2, .stochasticRounding = true}), first);
}

TEST(Backlog, StepsThatHaveStartedLeaveTheirResultsWhenTheHostFails) {
  const TensorType type{DType::Int32, {64}};
  VariableId total;
  const Program program = streamed(
      {},
      [&](Builder& builder, const Values&) {
        total = builder.program().add(Variable{"total", type, Tensor::scalar(DType::Int32, 0)});
        const GraphId trip = builder.subgraph("trip", {}, [&](Builder& inner, const Values&) {
          inner.write(total, inner.read(total) + inner.load(inner.program().add(Stream{"in", type})));
          return Values{};
        });
        return builder.loop(trip, 5, {});
      },
      2);
  emu::Emulator emulator(program, mk2With(4), {});
  int loads = 0;
  const auto load = [&](StreamId, std::int64_t replica) {
    if (replica == 0 && ++loads == 4) throw Error("no more");
    return ints({}, {1}).broadcastTo(type.shape);
  };
  EXPECT_EQ(errorOf([&] { emulator.run("main", {.load = load}); }), "no more");
  EXPECT_EQ(emulator.read(total, 0), ints({}, {3}).broadcastTo(type.shape));
}

}  // namespace
}  // namespace tilestep::test
