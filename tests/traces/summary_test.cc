#include "traces/summary.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "tests/traces/sample.h"

namespace tilestep::traces {
namespace {

Summary summarise(const std::vector<Event>& events, std::int64_t cycles) {
  const StaticProgram program = sampleProgram();
  Analyser analyser(program);
  play(analyser, {onCompute(MatMul, 0, 100)}, 100);  // Must leave no trace.
  play(analyser, events, cycles);
  return analyser.summary();
}

/// A first load, a second that outlasts the compute beside it, and a last copy that outlasts the second compute.
Summary threeCopies() {
  return summarise(
      {onIo(CopyBegin, 0, 10), onIo(CopyMid, 10, 50), onIo(CopyEnd, 50, 55), onIo(HandOver, 55, 75),
       onCompute(HandOver, 55, 75), onIo(CopyBegin, 75, 85), onCompute(MatMul, 75, 175), onIo(CopyMid, 85, 205),
       onIo(CopyEnd, 205, 210), onIo(HandOver, 210, 230), onCompute(HandOver, 210, 230), onIo(CopyBegin, 300, 310),
       onCompute(MatMul, 230, 330), onIo(CopyMid, 310, 400), onIo(CopyEnd, 400, 405)},
      405);
}

TEST(Summary, OverlapIsOverTheSmallerTotal) {
  const Summary summary = threeCopies();
  EXPECT_EQ(summary.computeSetCycles, 200);
  EXPECT_EQ(summary.midCycles, 40 + 120 + 90);
  EXPECT_EQ(summary.overlapCycles, 90 + 20);
  EXPECT_DOUBLE_EQ(summary.overlap, 0.55);
  EXPECT_DOUBLE_EQ(summary.seconds, 405e-9);
}

TEST(Summary, ExposedHostTimeHasItsCauses) {
  const HostTime host = threeCopies().hostTime;
  EXPECT_EQ(host.total, 55 + 135 + 105);
  EXPECT_EQ(host.hidden, 100 + 30);
  EXPECT_EQ(host.beforeCompute, 55);
  EXPECT_EQ(host.atHandOver, 35);
  EXPECT_EQ(host.afterCompute, 75);
  EXPECT_EQ(host.onComputeTiles + host.atOtherIpus, 0);
}

TEST(Summary, BreakdownIsTheMeanOverComputeTiles) {
  const Breakdown parts = threeCopies().breakdown;
  EXPECT_EQ(parts.compute, 2 * (100 + 100 + 40) / 4);
  EXPECT_EQ(parts.exchange, 2 * (20 + 20) / 4);
  EXPECT_EQ(parts.hostIo + parts.ipuLink, 0);
  EXPECT_EQ(parts.wait, 405 - 120 - 20);
}

TEST(Summary, CountsEachStepOnceForItsOpAndItsBound) {
  const Summary summary = threeCopies();
  ASSERT_EQ(summary.operations.size(), 2);
  EXPECT_EQ(summary.operations[0].operation.name, "x");
  EXPECT_EQ(summary.operations[0].cycles, 295 + 2 * 20);
  EXPECT_EQ(summary.operations[0].bytes, 3 * 64 + 2 * 64);
  EXPECT_EQ(summary.operations[1].computeCycles, 200);
  EXPECT_EQ(summary.operations[1].flops, 1280);
  EXPECT_EQ(summary.workByIpu, std::vector<std::int64_t>{2 * (100 + 20)});
  EXPECT_EQ(summary.bounds.compute, 50);
  EXPECT_EQ(summary.bounds.exchange, 16);
  EXPECT_EQ(summary.bounds.hostLink, 96);
}

TEST(Summary, CopiesOnComputeTilesHideNothing) {
  const Summary summary = summarise(
      {onCompute(CopyBegin, 0, 10), onCompute(CopyMid, 10, 50), onCompute(CopyEnd, 50, 55), onCompute(MatMul, 55, 155)},
      155);
  EXPECT_EQ(summary.overlap, 0);
  EXPECT_EQ(summary.hostTime.onComputeTiles, 55);
  EXPECT_EQ(summary.breakdown.hostIo, 55);
}

TEST(Summary, WaitingForAnotherIpuIsNotAHandOver) {
  const Summary summary =
      summarise({onCompute(MatMul, 0, 100), onIo(CopyMid, 90, 150), onCompute(LinkCopy, 170, 200)}, 200);
  EXPECT_EQ(summary.hostTime.atOtherIpus, 50);
  EXPECT_EQ(summary.breakdown.ipuLink, 30);
}

TEST(Summary, KnowsMemoryBeforeAnyRun) {
  StaticProgram program = sampleProgram();
  program.machine.bytesPerTile = 600;
  const MemorySummary memory = Analyser(program).summary().memory;
  EXPECT_EQ(memory.maxTileBytes, 900);
  EXPECT_EQ(memory.fullestTile, 1);
  EXPECT_EQ(memory.meanTileBytes, 300);
  EXPECT_EQ(memory.tilesOverCapacity, 1);
}

TEST(Summary, OneCopyMaySpanAnyNumberOfComputeSets) {
  constexpr std::int64_t sets = 100'000;
  std::vector<Event> events{onIo(CopyBegin, 0, 0)};
  for (std::int64_t set = 0; set < sets; ++set) events.push_back(onCompute(MatMul, 110 * set, 110 * set + 100));
  events.push_back(onIo(CopyMid, 0, 110 * sets));
  EXPECT_EQ(summarise(events, 110 * sets).overlapCycles, 100 * sets);
}

TEST(Summary, OverlapEqualsTheSumOverAllPairsOfIntervals) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Event> events;
    for (const bool onIoTiles : {false, true}) {
      for (std::int64_t now = 0; now < 1000; now = events.back().end) {
        const std::int64_t start = now + static_cast<std::int64_t>(random() % 3) * 7;
        const std::int64_t step = std::array{MatMul, CopyMid, HandOver}[random() % 3];
        events.push_back({step, 0, onIoTiles, start, start + static_cast<std::int64_t>(random() % 90)});
      }
    }
    std::ranges::stable_sort(events, {}, &Event::end);
    std::int64_t expected = 0;
    for (const Event& a : events) {
      for (const Event& b : events) {
        const std::int64_t common = std::min(a.end, b.end) - std::max(a.start, b.start);
        if (a.step == MatMul && b.step == CopyMid && common > 0) expected += common;
      }
    }
    const Summary summary = summarise(events, events.back().end);
    EXPECT_EQ(summary.overlapCycles, expected);
    EXPECT_GE(summary.hostTime.atHandOver, 0);
    EXPECT_GE(summary.breakdown.wait, 0);
  }
}

}  // namespace
}  // namespace tilestep::traces
