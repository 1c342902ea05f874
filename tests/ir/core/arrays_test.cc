// The kernels that both backends share for windows and copies, beside plain loops.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "ir/base/interruption.h"
#include "ir/numerics/lookahead.h"
#include "ir/numerics/reduce.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep {
namespace {

/// Small integers, whose sums are exact.
template <class T>
void expectWindowsReduced(DType dtype) {
  std::mt19937 random(1);
  const auto from1To = [&](int limit) { return static_cast<std::int64_t>(1 + random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    const std::int64_t outer = from1To(10), inner = trial % 2 == 0 ? 1 : from1To(20),
                       positions = from1To(trial % 3 == 0 ? 1 : 40);
    const std::int64_t taps = from1To(4), stride = from1To(3), dilation = from1To(2);
    const std::int64_t length = (positions - 1) * stride + (taps - 1) * dilation + from1To(static_cast<int>(stride));
    std::vector<T> x(outer * length * inner), sums, greatest;
    for (T& value : x) value = static_cast<T>(from1To(99) - 50);
    for (std::int64_t i = 0; i < outer * positions * inner; ++i) {
      std::vector<T> window;
      const std::int64_t start = i / inner / positions * length + i / inner % positions * stride;
      for (std::int64_t tap = 0; tap < taps; ++tap) window.push_back(x[(start + tap * dilation) * inner + i % inner]);
      sums.push_back(std::reduce(window.begin(), window.end()));
      greatest.push_back(std::ranges::max(window));
    }
    for (const OpKind combiner : {OpKind::Add, OpKind::Max}) {
      std::vector<T> found(sums.size());
      reduceWindows(combiner, dtype, x.data(), found.data(), outer, {length, taps, stride, dilation}, inner);
      ASSERT_EQ(found, combiner == OpKind::Add ? sums : greatest) << "trial " << trial;
    }
  }
}

TEST(ReduceWindows, TakesEachTapOfEachWindow) {
  expectWindowsReduced<float>(DType::Float32);
  expectWindowsReduced<double>(DType::Float64);
  expectWindowsReduced<std::int32_t>(DType::Int32);
}

TEST(ReduceWindows, GivesNanAsTheMaximumOfJustTheWindowsThatHoldIt) {
  std::vector<float> x(40, 1), found(38);
  x[20] = NAN;
  reduceWindows(OpKind::Max, DType::Float32, x.data(), found.data(), 1, {40, 3}, 1);
  for (int i = 0; i < 38; ++i) EXPECT_EQ(std::isnan(found[i]), i >= 18 && i <= 20) << i;
}

TEST(ReduceWindows, SlidesAWindowThatIsSummedInHalves) {
  constexpr std::int64_t taps = 2 * longestRunningSum + 1;
  std::vector<double> x(taps + 4), found(3);
  std::iota(x.begin(), x.end(), 0);
  reduceWindows(OpKind::Add, DType::Float64, x.data(), found.data(), 1, {taps + 4, taps, 2}, 1);
  constexpr double first = taps * (taps - 1.0) / 2;
  EXPECT_EQ(found, (std::vector{first, first + 2 * taps, first + 4 * taps}));
}

TEST(ReduceWindows, OfManyTermsCanBeInterruptedAndMissesNone) {
  constexpr std::int64_t taps = 2000;
  for (const auto& [rows, positions] : {std::pair(2, 9000), {200, 90}}) {
    const std::int64_t length = 2 * (positions - 1) + taps;
    std::vector<std::int32_t> x(rows * length), found(static_cast<std::size_t>(rows) * positions), expected;
    std::iota(x.begin(), x.end(), 0);
    for (std::int64_t i = 0; i < std::ssize(found); ++i) {
      expected.push_back(x[i / positions * length + 2 * (i % positions) + taps - 1]);
    }
    int polls = 0;
    const Interruptible scope([&] { ++polls; });
    reduceWindows(OpKind::Max, DType::Int32, x.data(), found.data(), rows, {length, taps, 2}, 1);
    EXPECT_EQ(found, expected);
    EXPECT_GE(polls, 3);
  }
}

TEST(StridedCopy, RepeatsEachElementAndWritesNothingPastTheLast) {
  std::vector<std::uint8_t> source(56);
  std::iota(source.begin(), source.end(), 1);
  for (const std::int64_t width : {1, 2, 4, 8}) {
    for (const std::int64_t times : {2, 7, 16, 17, 70}) {
      std::vector<std::uint8_t> found(7 * times * width + 64), expected = found;
      for (std::int64_t i = 0; i < 7 * times * width; ++i) expected[i] = source[i / width / times * width + i % width];
      StridedCopy(width, {7, times}, {1, 0}, {times, 1})
          .run(reinterpret_cast<std::byte*>(source.data()), reinterpret_cast<std::byte*>(found.data()));
      EXPECT_EQ(found, expected) << width << " bytes, " << times << " times";
    }
  }
}

TEST(Lookahead, DealsOutEachRangeByLinesAndThenRests) {
  const std::vector<std::byte> memory(2000);
  const std::byte* const start = memory.data();
  std::array<Lookahead::Range, 2> ranges{{{start, start + 960}, {start + 1000, start + 1100}}};
  Lookahead lookahead(ranges.data(), ranges.data() + 2);
  for (const auto& [offset, step] : {std::pair(0, 64), {640, 32}, {1000, 10}, {1999, 0}}) {
    const Lookahead::Trail trail = lookahead.take(10, start + 1999);
    EXPECT_EQ(trail.next - start, offset);
    EXPECT_EQ(trail.step, step);
  }
}

}  // namespace
}  // namespace tilestep
