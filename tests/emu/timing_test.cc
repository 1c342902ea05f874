// Every expected figure is worked out by hand from docs/machine.md and the mk2 preset.

#include "emu/lower/emitter.h"
#include "emu/lower/lower.h"
#include "emu/machine/simulation.h"
#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "ir/base/error.h"
#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using emu::Access;
using emu::Layout;

constexpr std::int64_t internalSync = 64, syncPerRow = 3, fabricLatency = 170, dispatch = 82;

/// `words` words on each of `senders` tiles from `from`, all of which go to each of `receivers` tiles from `to`.
struct Flow {
  std::int64_t from;
  std::int64_t senders;
  std::int64_t to;
  std::int64_t receivers;
  std::int64_t words = 1024;
};

std::int64_t timeExchange(const Flow& flow, const std::string& preset = "mk2") {
  emu::DeviceProgram device{.target = emu::loadTarget(preset)};
  emu::TransferPlanner planner(device.target, true);
  emu::Emitter emitter(device, planner);
  const emu::StepId main = device.entries["main"] = emitter.sequence("main", [&](emu::StepId) {
    const std::int64_t total = flow.senders * flow.words;
    const emu::View data = emitter.storage.addBlocks("data", {}, Layout::rowMajor({total}, {flow.words}, flow.from), 4);
    emitter.fetch({{data, Access::byLoops({1})}}, Layout::rowMajor({flow.receivers, total}, {1, total}, flow.to));
  });
  emu::timeSteps(device);
  emu::allocate(device);
  emu::describe(device);
  emu::Hardware hardware(device, false);
  return emu::simulate(device, hardware, {}, main, {}, {}).count();
}

TEST(Exchange, OneTransferTakesACycleAWordAndTwoMoreForEachRow) {
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 1, .receivers = 1}), internalSync + fabricLatency + 1024);
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 1471, .receivers = 1}),
            internalSync + syncPerRow * 22 + fabricLatency + 2 * 22 + 1024);
}

TEST(Exchange, TheBarrierWaitsForTheFarthestSenderToo) {
  EXPECT_EQ(timeExchange({.from = 640, .senders = 1, .to = 1, .receivers = 1}),
            internalSync + syncPerRow * 10 + fabricLatency + 1024);
}

TEST(Exchange, OnMk1EachColumnAddsEightCycles) {
  // Tile 96 is in row 1 and column 8; column 15 is next to column 0.
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 96, .receivers = 1, .words = 1}, "mk1"),
            internalSync + syncPerRow + 58 + 2 + 8 * 8 + 1);
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 63, .receivers = 1, .words = 1}, "mk1"),
            internalSync + 58 + 8 + 1);
}

TEST(Exchange, TwoSendersShareOneReceivePort) {
  EXPECT_EQ(timeExchange({.from = 0, .senders = 2, .to = 5, .receivers = 1}), internalSync + fabricLatency + 2048);
}

TEST(Exchange, ABusyReceiverDoesNotSlowAnother) {
  emu::DeviceProgram device{.target = mk2With(8)};
  emu::TransferPlanner planner(device.target, true);
  emu::Emitter emitter(device, planner);
  device.entries["main"] = emitter.sequence("main", [&](emu::StepId) {
    // Tiles 0 and 1 send to tile 4, and tile 2 to tile 5.
    const emu::View data = emitter.storage.addBlocks("data", {}, Layout::rowMajor({3072}, {1024}, 0), 4);
    emitter.fetch({{data, Access::byLoops({0})}}, Layout::rowMajor({3072}, {2048}, 4));
  });
  emu::timeSteps(device);
  const Ints& byTile = device.description.tables[device.steps.back().cyclesByTile[0]].values;
  EXPECT_EQ(byTile[4], internalSync + fabricLatency + 2048);
  EXPECT_EQ(byTile[5], internalSync + fabricLatency + 1024);
}

TEST(Exchange, MulticastIsFree) {
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 1, .receivers = 63}), internalSync + fabricLatency + 1024);
}

TEST(Exchange, PairsThatHearTheSameWordsUseBothTheirBuses) {
  EXPECT_EQ(timeExchange({.from = 0, .senders = 1, .to = 2, .receivers = 4}), internalSync + fabricLatency + 512);
}

TEST(Exchange, ChangingSourceCostsNothing) {
  EXPECT_EQ(timeExchange({.from = 1, .senders = 1216, .to = 0, .receivers = 1, .words = 1}),
            internalSync + syncPerRow * 19 + fabricLatency + 1216);
}

std::int64_t cyclesOf(const std::shared_ptr<const emu::Vertex>& vertex, const Shape& block) {
  const emu::Target target = mk2With(1);
  return vertex->cost(target, block).total(target).count();
}

std::shared_ptr<const emu::Vertex> chain(DType dtype, const std::vector<OpKind>& kinds) {
  emu::FusedProgram program;
  for (const OpKind kind : kinds) program.instructions.push_back({{kind, dtype, dtype}, {}});
  return emu::elementwiseVertex(program);
}

TEST(Vertex, Elementwise) {
  // 1,024 elements are 171 to a worker: 86 pairs of float32, or 43 quads of float16.
  EXPECT_EQ(cyclesOf(chain(DType::Float32, {OpKind::Add}), {1024}), dispatch + 11 + 6 * (29 + 3 * 86));
  EXPECT_EQ(cyclesOf(chain(DType::Float16, {OpKind::Add}), {1024}), dispatch + 11 + 6 * (26 + 3 * 43));
  // The multiply's result stays in a register. A vertex with an exp takes longer to set up.
  EXPECT_EQ(cyclesOf(chain(DType::Float32, {OpKind::Mul, OpKind::Exp}), {1024}),
            dispatch + 11 + 6 * (35 + (1 + 6) * 86));
}

TEST(Vertex, ReduceWindowAndScan) {
  // 12 results are one pair to a worker, each of 100 elements.
  EXPECT_EQ(cyclesOf(emu::reduceVertex({OpKind::Add, DType::Float32, DType::Float32, {0, 1}, 1}, {}), {100, 12}),
            dispatch + 11 + 6 * (60 + 100 + 1));
  // Along the inner axis, each pair needs new pointers.
  EXPECT_EQ(cyclesOf(emu::reduceVertex({OpKind::Add, DType::Float32, DType::Float32, {1, 0}, 1}, {}), {100, 12}),
            dispatch + 11 + 6 * (60 + 100 + 5));
  EXPECT_EQ(cyclesOf(emu::windowVertex(OpKind::Max, DType::Float32, DType::Float32, {9}, {1}, {1}), {24}),
            dispatch + 11 + 6 * (60 + 2 * (9 + 5)));
  EXPECT_EQ(cyclesOf(emu::scanVertex(OpKind::Add, DType::Float32), {7, 10}), dispatch + 11 + 6 * (29 + 2 * 3 * 10));
}

TEST(Vertex, CopyGatherScatterAndSort) {
  const emu::Indexing indexing{DType::Float32, DType::Int32, 100, false};
  EXPECT_EQ(emu::copyCost(mk2With(1), 0).total(mk2With(1)), 288_cycles);
  // 12 indices, each of 6 issues and 8 more for its 64 bytes; or 24 more to add them.
  EXPECT_EQ(cyclesOf(emu::gatherVertex(indexing), {100, 1, 12, 16}), 288 + 12 * (6 + 8));
  EXPECT_EQ(cyclesOf(emu::scatterVertex(indexing, 12, OpKind::Add, indexing.dataType), {1, 100, 16}),
            288 + 12 * (6 + 24));
  // A row to a worker, at 11 issues a comparison: three passes to sort 7 keys, one to find the first, one to merge.
  const emu::Sorting sorting{DType::Float32, false, 7};
  EXPECT_EQ(cyclesOf(emu::sortVertex(sorting), {6, 7}), dispatch + 11 + 6 * (29 + 7 * 3 * 11));
  EXPECT_EQ(cyclesOf(emu::sortVertex(sorting), {6, 1}), dispatch + 11 + 6 * (29 + 7 * 11));
  EXPECT_EQ(cyclesOf(emu::mergeVertex(sorting), {6, 14}), dispatch + 11 + 6 * (29 + 14 * 11));
}

/// Links of one byte a cycle.
emu::Target withSlowLinks(std::int64_t tiles) {
  emu::Target target = mk2With(tiles);
  target.clockHz = target.hostLink.bytesPerSecond = target.ipuLink.bytesPerSecond = 1e9;
  return target;
}

std::int64_t timeOf(const Program& program, const emu::Target& target, std::int64_t ioTiles = 0) {
  emu::Emulator emulator(program, target, {.timingOnly = true, .ioTiles = ioTiles});
  emulator.run("main", {});
  return emulator.cycles();
}

const TensorType fourKiB{DType::Float32, {1024}};
/// Begin, latency, four read packets with their headers, and end.
constexpr std::int64_t loadFourKiB = 155 + 1500 + 4 * (1024 + 8) + 87;

Program loading(std::int64_t replicas = 1) {
  return streamed({fourKiB}, [](Builder&, const Values&) { return Values{}; }, replicas);
}

TEST(HostLink, ACopyEachWay) {
  const Program echo = streamed({fourKiB}, [](Builder&, const Values& in) { return in; });
  EXPECT_EQ(timeOf(echo, withSlowLinks(1)), loadFourKiB + 155 + 1500 + 16 * (256 + 8) + 87);
}

TEST(HostLink, WithoutPrefetchBeginAndEndWaitForTheHost) {
  Program program = loading();
  program.streams[0].prefetchDepth = 0;
  EXPECT_EQ(timeOf(program, withSlowLinks(1)), 82000 + 1500 + 4 * (1024 + 8) + 82000);
}

TEST(HostLink, TwoIpusTakeTurnsAndAThirdHasItsOwn) {
  EXPECT_EQ(timeOf(loading(2), withSlowLinks(1)), loadFourKiB + 4 * (1024 + 8));
  EXPECT_EQ(timeOf(loading(3), withSlowLinks(1)), loadFourKiB + 4 * (1024 + 8));
}

Program repeated(std::int64_t trips, const std::function<void(Builder&)>& body) {
  return streamed({}, [&](Builder& main, const Values&) {
    const GraphId trip = main.subgraph("trip", {}, [&](Builder& inner, const Values&) {
      body(inner);
      return Values{};
    });
    return main.loop(trip, trips, {});
  });
}

TEST(HostLink, FiveGibibytesAtAByteACycleAreCountedExactly) {
  emu::Target target = withSlowLinks(64);
  target.hostLink.packetHeaderBytes = 0_bytes;
  const Program program = repeated(5 * 1024, [](Builder& trip) {
    trip.load(trip.program().add(Stream{"x", {DType::UInt8, {1 << 20}}, Direction::ToDevice, 2}));
  });
  EXPECT_EQ(timeOf(program, target), 5'368'709'120 + 5 * 1024 * (155 + 1500 + 87));
}

TEST(HostLink, ASecondBufferHidesTheHostsRefill) {
  emu::Target target = withSlowLinks(1);
  target.hostLink.refillBytesPerSecond = 1e9;
  const auto withDepth = [&](std::int64_t depth) {
    return timeOf(
        repeated(
            3, [&](Builder& trip) { trip.load(trip.program().add(Stream{"x", fourKiB, Direction::ToDevice, depth})); }),
        target);
  };
  // The refill of 4,096 cycles starts once the bytes have crossed, and so covers the end and the next begin.
  EXPECT_EQ(withDepth(1), 3 * loadFourKiB + 2 * (4096 - 87 - 155));
  EXPECT_EQ(withDepth(2), 3 * loadFourKiB);
}

std::int64_t timeLinkCopy(std::int64_t toIpu) {
  const Program program = streamed({fourKiB}, [&](Builder&, const Values& in) {
    copyTo(in[0], {toIpu});
    return Values{};
  });
  return timeOf(program, withSlowLinks(1)) - loadFourKiB;
}

TEST(IpuLink, LatencyFollowsTheLadder) {
  constexpr std::int64_t externalSync = 600, rung = 413, rail = 238, hop = 256;
  EXPECT_EQ(timeLinkCopy(1), externalSync + 4096 + rung);
  EXPECT_EQ(timeLinkCopy(2), externalSync + 4096 + rail);
  EXPECT_EQ(timeLinkCopy(6), externalSync + 4096 + rail + 2 * hop);
  EXPECT_EQ(timeLinkCopy(3), externalSync + 4096 + rung + hop);
}

TEST(IpuLink, HalfTheRateOrTwiceThePayloadTakesTwiceAsLong) {
  const auto onTheWire = [](std::int64_t elements, double bytesPerSecond) {
    emu::Target target = withSlowLinks(4);
    target.ipuLink.bytesPerSecond = bytesPerSecond;
    const Program program = streamed({}, [&](Builder& main, const Values&) {
      const TensorType type{DType::Float32, {elements}};
      copyTo(main.read(main.program().add(Variable{"x", type, Tensor::scalar(type.dtype, 0)})), {1});
      return Values{};
    });
    return timeOf(program, target) - 600 - 413;
  };
  EXPECT_EQ(onTheWire(1024, 1e9), 4096);
  EXPECT_EQ(onTheWire(1024, 5e8), 8192);
  EXPECT_EQ(onTheWire(2048, 5e8), 16384);
}

TEST(IpuLink, EachTilesPacketHasItsCost) {
  emu::Target target = withSlowLinks(1);
  target.ipuLink.packetHeaderBytes = 16_bytes;
  const auto onTheWire = [&](std::int64_t words) {
    const Program program = streamed({}, [&](Builder& main, const Values&) {
      const TensorType type{DType::Float32, {words}};
      copyTo(main.read(main.program().add(Variable{"x", type, Tensor::scalar(type.dtype, 0)})), {1});
      return Values{};
    });
    return timeOf(program, target) - 600 - 413;
  };
  EXPECT_EQ(onTheWire(1), 120);
  EXPECT_EQ(onTheWire(128), 2 * (256 + 16));
  EXPECT_EQ(onTheWire(129), 2 * (256 + 16) + 120);
}

TEST(IpuLink, ATensorThatIsSpreadThinlyIsGatheredFirst) {
  const Program program = streamed({{DType::Float32, {64, 64}}}, [](Builder&, const Values& in) {
    return Values{copyTo(matmul(in[0], in[0]), {1})};
  });
  emu::Emulator emulator(program, withSlowLinks(1472), {.timingOnly = true});
  EventLog log;
  emulator.recorders = {&log};
  emulator.run("main", {});
  const auto crossing = std::ranges::find(log.events, traces::StepKind::LinkExchange, [&](const traces::Event& event) {
    return emulator.staticProgram().steps[event.step].kind;
  });
  EXPECT_EQ(crossing->end - crossing->start, 600 + 64 * 64 * 4 + 413);
}

Program fetching(std::int64_t entries, std::int64_t replicas = 1) {
  return streamed(
      {},
      [&](Builder& main, const Values&) {
        main.load(main.program().add(RemoteBuffer{"table", fourKiB, entries}), main.scalar(DType::Int32, 0));
        return Values{};
      },
      replicas);
}

TEST(StreamingMemory, HasItsOwnRateLatencyAndSharing) {
  emu::Target target = withSlowLinks(1);
  target.remoteMemory.bytesPerSecond = 5e8;
  target.remoteMemory.latencyCycles = 700_cycles;
  constexpr std::int64_t onTheWire = 2 * 4 * (1024 + 32), alone = 155 + 700 + onTheWire + 87;
  EXPECT_EQ(timeOf(fetching(1), target), alone);
  target.remoteMemory.ipus = 3;
  EXPECT_EQ(timeOf(fetching(1, 4), target), alone + 2 * onTheWire);
}

TEST(StreamingMemory, RefusesWhatItCannotHold) {
  emu::Target target = withSlowLinks(1);
  target.remoteMemory.capacityBytes = 40_KiB;
  EXPECT_GT(timeOf(fetching(10), target), 0);
  EXPECT_THROW(timeOf(fetching(11), target), OutOfMemory);
  EXPECT_THROW(timeOf(fetching(6, 2), target), OutOfMemory);
}

TEST(HostLink, RearrangingOnTheHostTakesTimeOnlyIfAsked) {
  emu::Target target = withSlowLinks(1);
  target.hostLink.rearrangeBytesPerSecond = 5e8;
  Program program = loading();
  program.streams[0].prefetchDepth = 0;
  emu::Emulator emulator(program, target, {.timingOnly = true, .rearrangeInputsOnHost = true});
  emulator.run("main", {});
  EXPECT_EQ(emulator.cycles(), timeOf(program, target) + 2 * 4096);
}

TEST(Vertex, FewerWorkersAreNeverFaster) {
  const Program program = streamed({{DType::Float16, {40, 40}}},
                                   [](Builder&, const Values& in) { return Values{exp(matmul(in[0], in[0]))}; });
  emu::Target target = mk2With(4);
  for (std::int64_t before = 0; target.tile.workers > 0; --target.tile.workers) {
    const std::int64_t cycles = timeOf(program, target);
    EXPECT_GE(cycles, std::exchange(before, cycles)) << target.tile.workers;
  }
}

TEST(LowerBounds, AProductNeverBeatsThePeakAtEitherExtremeOfBandwidth) {
  for (const std::int64_t rows : {1, 256}) {
    for (const std::int64_t bytesPerCycle : {1, 65536}) {
      emu::Target target = mk2With(64);
      target.exchange.bytesPerCycle = Bytes{bytesPerCycle};
      const Program program = streamed({}, [&](Builder& main, const Values&) {
        matmul(main.fill({DType::Float32, {rows, 768}}, 1), main.fill({DType::Float32, {768, 256}}, 1));
        return Values{};
      });
      EXPECT_GE(timeOf(program, target), rows * 768 * 256 / (64 * 16));
    }
  }
}

TEST(IpuLink, RoutesThatShareALinkQueue) {
  const Program program = streamed({fourKiB}, [](Builder&, const Values& in) {
    copyTo(in[0], {2});
    copyTo(in[0], {4});
    return Values{};
  });
  EXPECT_EQ(timeOf(program, withSlowLinks(1)) - loadFourKiB, 600 + 2 * 4096 + 238 + 256);
}

TEST(IoTiles, ALoadRunsBesideCompute) {
  const Program program = streamed({}, [](Builder& main, const Values&) {
    main.context.tileSet = TileSet::Io;
    main.load(main.program().add(Stream{"x", fourKiB}));
    main.context.tileSet = TileSet::Compute;
    const VariableId state = main.program().add(Variable{"state", fourKiB, Tensor::scalar(DType::Float32, 0)});
    main.write(state, main.read(state) + 1);
    return Values{};
  });
  EXPECT_EQ(timeOf(program, withSlowLinks(2), 1), loadFourKiB);
}

}  // namespace
}  // namespace tilestep::test
