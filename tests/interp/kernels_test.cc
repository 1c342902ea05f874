#include "interp/kernels.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "interp/threads.h"
#include "ir/base/error.h"
#include "ir/base/interruption.h"
#include "ir/core/emit.h"
#include "ir/numerics/elementwise.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

Tensor on(const Tensor& x, const std::function<Value(Value)>& function) {
  return interpret({x}, [&](Builder&, const Values& in) { return Values{function(in[0])}; })[0];
}

Tensor on(const Tensor& a, const Tensor& b, const std::function<Value(Value, Value)>& function) {
  return interpret({a, b}, [&](Builder&, const Values& in) { return Values{function(in[0], in[1])}; })[0];
}

const Tensor twoByThree = floats({2, 3}, {1, 2, 3, 4, 5, 6});

TEST(Elementwise, IntegerDivisionTruncatesAndNeverTraps) {
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  const Tensor a = Tensor::fromInts({DType::Int64, {4}}, {-7, 7, lowest, 5});
  const Tensor b = Tensor::fromInts({DType::Int64, {4}}, {2, -2, -1, 0});
  EXPECT_EQ(on(a, b, [](Value x, Value y) { return x / y; }).toInts(), (Ints{-3, -3, lowest, 0}));
  EXPECT_EQ(on(a, b, [](Value x, Value y) { return x % y; }).toInts(), (Ints{-1, 1, 0, 0}));
}

TEST(Elementwise, Float16RoundsAfterEveryOp) {
  EXPECT_EQ(on(Tensor::scalar(DType::Float16, 2048), [](Value x) { return x + 1 - 2048; }).item(), 0);
}

TEST(Elementwise, NanWinsMaxAndMin) {
  const Tensor a = floats({2}, {NAN, 1}), b = floats({2}, {1, NAN});
  EXPECT_TRUE(isClose(on(a, b, [](Value x, Value y) { return maximum(x, y); }), floats({2}, {NAN, NAN})));
  EXPECT_TRUE(isClose(on(a, b, [](Value x, Value y) { return minimum(x, y); }), floats({2}, {NAN, NAN})));
}

TEST(Elementwise, UniformDrawsAreRepeatableAndEven) {
  const auto draw = [](std::int64_t word) {
    return on(Tensor::fromInts({DType::UInt32, {2}}, {word, 7}),
              [](Value seed) { return randomUniform(seed, {100, 100}); });
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
  // The mean of 10,000 draws has a standard deviation of 0.003.
  EXPECT_NEAR(on(draw(1), [](Value x) { return reduceMean(x, {0, 1}); }).item(), 0.5, 0.012);
}

TEST(Pieces, ALargeProductIsWholeAndCanBeInterruptedMidway) {
  // Row i holds i, so it sums to 512 i.
  constexpr std::int64_t rows = 515, side = 512;
  const Tensor lhs = ints({1, rows, 1}, range(rows)).broadcastTo({1, rows, side});
  const Tensor ones = ints({}, {1}).broadcastTo({1, side, side});
  Ints sums = range(rows);
  for (std::int64_t& sum : sums) sum *= side;
  int polls = 0;
  const Interruptible counting([&] { ++polls; });
  EXPECT_EQ(interp::dot(lhs, ones), ints({1, rows, 1}, sums).broadcastTo({1, rows, side}));
  EXPECT_GT(polls, 1);
}

TEST(Pieces, ALargeElementwiseOpIsWholeAndCanBeInterruptedMidway) {
  const Shape shape{(1 << 21) + 1, 2};
  const Tensor x = floats({2}, {1, 2}).broadcastTo(shape);
  const auto doubled = [&] { return interp::elementwise(OpKind::Add, {x, x}, x.type()); };
  EXPECT_EQ(doubled(), floats({2}, {2, 4}).broadcastTo(shape));
  const Interruptible stopping([] { throw Error("stop"); });
  EXPECT_EQ(errorOf(doubled), "stop");
}

Tensor noise(const Shape& shape, std::mt19937& random) {
  std::vector<double> values(product(shape));
  for (double& value : values) value = static_cast<double>(random() % 17) - 8;
  return Tensor::fromDoubles({DType::Float32, shape}, values);
}

TEST(Pieces, AnOperandThatIsBroadcastAsItIsReadGivesWhatAWholeOneDoes) {
  std::mt19937 random(3);
  const interp::Threads threads;
  for (int trial = 0; trial < 300; ++trial) {
    Shape whole, left, right;
    while (whole.size() < trial % 5U && product(whole) < 2000) {
      whole.push_back(std::array{1, 2, 3, 17, 40, 1030}[random() % 6]);
      left.push_back(random() % 2 != 0 ? whole.back() : 1);
      if (!right.empty() || random() % 2 != 0) right.push_back(random() % 2 != 0 ? whole.back() : 1);
    }
    const Tensor a = noise(left, random), b = noise(right, random);
    Tensor expected = Tensor::fromBytes({DType::Float32, whole}, a.broadcastTo(whole).bytes());
    combineInto(OpKind::Add, DType::Float32, expected.data(), b.broadcastTo(whole).data(), expected.elements());
    ASSERT_TRUE(interp::elementwise(OpKind::Add, {a, b}, expected.type()) == expected) << toString(whole);
  }
}

TEST(Pieces, AConvolutionThatIsCutUpGivesThePlainSums) {
  constexpr std::int64_t groups = 2, in = 2, height = 41, width = 23, rows = 19, columns = 21;
  std::mt19937 random(4);
  const interp::Threads threads;
  for (const std::int64_t out : {1, 390}) {
    const Tensor x = noise({1, groups * in, height, width}, random), w = noise({groups * out, in, 3, 2}, random);
    const std::span<const float> pixels = x.as<float>(), taps = w.as<float>();
    std::vector<double> sums(groups * out * rows * columns);
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      const std::int64_t filter = i / (rows * columns), row = i / columns % rows, column = i % columns;
      for (std::int64_t tap = 0; tap < in * 6; ++tap) {
        const std::int64_t plane = filter / out * in + tap / 6, y = 2 * row + 2 * (tap / 2 % 3);
        sums[i] += taps[filter * in * 6 + tap] * pixels[(plane * height + y) * width + column + 2 * (tap % 2)];
      }
    }
    EXPECT_TRUE(interp::conv(x, w, {2, 1}, {2, 2}, groups, {1, groups * out, rows, columns}).toDoubles() == sums);
  }
}

TEST(Pieces, AReductionOfAnyWidthGivesThePlainSums) {
  std::mt19937 random(5);
  for (const std::int64_t outer : {1, 7, 9, 300}) {
    for (const std::int64_t inner : {1, 2, 3, 7, 16, 37}) {
      const std::int64_t count = outer == 7 ? 4100 : 5;
      const Tensor x = noise({outer, count, inner}, random);
      std::vector<double> sums(outer * inner);
      for (std::int64_t i = 0; const float term : x.as<float>()) {
        sums[i / (count * inner) * inner + i % inner] += term;
        ++i;
      }
      EXPECT_EQ(interp::reduce(OpKind::Add, x, {1}).toDoubles(), sums) << outer << " " << inner;
    }
  }
}

TEST(Movement, TransposeSliceAndConcat) {
  EXPECT_EQ(on(twoByThree, [](Value x) { return transpose(x, {1, 0}); }), floats({3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(on(twoByThree, [](Value x) { return sliceAxis(x, 1, 2, 2, -2); }), floats({2, 2}, {3, 1, 6, 4}));
  EXPECT_EQ(on(twoByThree, [](Value x) { return concat({sliceAxis(x, 1, 2, 1), x}, 1); }),
            floats({2, 4}, {3, 1, 2, 3, 6, 4, 5, 6}));
}

TEST(Movement, PadsBetweenElementsAndCrops) {
  EXPECT_EQ(on(floats({3}, {1, 2, 3}), [](Value x) { return pad(x, {1}, {-1}, 9, {1}); }),
            floats({5}, {9, 1, 9, 2, 9}));
}

TEST(Indexing, StrayIndicesGatherZerosOrAreRefused) {
  const Tensor indices = ints({3}, {2, 5, 0});
  EXPECT_EQ(on(twoByThree, indices, [](Value x, Value i) { return take(x, i, 1); }),
            floats({2, 3}, {3, 0, 1, 6, 0, 4}));
  EXPECT_THAT(
      errorOf([&] { on(twoByThree, indices, [](Value x, Value i) { return take(x, i, 1, StrayIndex::Refuse); }); }),
      testing::HasSubstr("index 5 is out of range"));
}

TEST(Indexing, RepeatedIndicesScatterInOrder) {
  const Tensor x = floats({3}, {1, 2, 3}), indices = ints({3}, {1, 1, 0});
  EXPECT_EQ(on(x, indices, [](Value data, Value i) { return put(data, i, data * 10, 0); }), floats({3}, {30, 20, 3}));
  EXPECT_EQ(on(x, indices, [](Value data, Value i) { return put(data, i, data * 10, 0, OpKind::Add); }),
            floats({3}, {31, 32, 3}));
}

TEST(Contraction, Matmul) {
  EXPECT_EQ(on(twoByThree, [](Value x) { return matmul(x, transpose(x, {1, 0})); }), floats({2, 2}, {14, 32, 32, 77}));
}

TEST(Contraction, AVeryLongSumKeepsItsPrecision) {
  const Tensor tenths = Tensor::scalar(DType::Float32, 0.1).broadcastTo({1'000'000});
  EXPECT_NEAR(on(tenths, [](Value x) { return matmul(x, x); }).item(), 10'000, 0.001);
}

TEST(Contraction, GroupedStridedDilatedConv) {
  const Tensor x = floats({1, 2, 5}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}), weights = floats({2, 1, 2}, {1, 10, 1, -1});
  EXPECT_EQ(on(x, weights, [](Value a, Value w) { return conv(a, w, {2}, {2}, 2); }),
            floats({1, 2, 2}, {31, 53, -2, -2}));
}

TEST(Reduction, AxesWindowsAndPrefixes) {
  EXPECT_EQ(on(twoByThree, [](Value x) { return reduceSum(x, {0}); }), floats({1, 3}, {5, 7, 9}));
  EXPECT_EQ(on(twoByThree, [](Value x) { return windowReduce(OpKind::Add, x, {2, 2}, {1, 1}, {1, 1}); }),
            floats({1, 2}, {12, 16}));
  EXPECT_EQ(on(twoByThree, [](Value x) { return scan(OpKind::Mul, x, 1); }), floats({2, 3}, {1, 2, 6, 4, 20, 120}));
}

TEST(Reduction, OfNothingIsTheIdentity) {
  EXPECT_EQ(on(floats({0, 2}, {}), [](Value x) { return reduceMax(x, {0}); }), floats({1, 2}, {-INFINITY, -INFINITY}));
}

TEST(Sort, IsStableWithNanLargest) {
  const Tensor x = floats({4}, {2, NAN, 1, 2});
  EXPECT_EQ(on(x, [](Value keys) { return sort(keys, 0).positions; }), ints({4}, {2, 0, 3, 1}));
  EXPECT_EQ(on(x, [](Value keys) { return sort(keys, 0, true).positions; }), ints({4}, {1, 0, 3, 2}));
}

TEST(ControlFlow, LoopsCarryValuesThroughBranches) {
  // Six steps of the Collatz sequence from 6: 3, 10, 5, 16, 8, 4.
  const Tensor result = on(ints({}, {6}), [](Value start) {
    Builder& outer = start.builder();
    const std::vector types{start.type()};
    const GraphId even = outer.subgraph("even", types, [](Builder&, const Values& n) { return Values{n[0] / 2}; });
    const GraphId odd = outer.subgraph("odd", types, [](Builder&, const Values& n) { return Values{n[0] * 3 + 1}; });
    const GraphId step = outer.subgraph(
        "step", types, [&](Builder& body, const Values& n) { return body.branch(equal(n[0] % 2, 0), even, odd, n); });
    return outer.loop(step, 6, {start})[0];
  });
  EXPECT_EQ(result.item(), 4);
}

}  // namespace
}  // namespace tilestep::test
