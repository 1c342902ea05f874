#include <cmath>

#include "bindings/cpp/check/tolerances.h"
#include "tests/support/tensors.h"
#include "tilestep/gtest.h"

namespace tilestep {
namespace {

using test::floats;
using testing::HasSubstr;
using testing::Not;

TEST(Compare, FindsTheWorstElementAndItsErrors) {
  const Difference difference =
      compare(floats({2, 3}, {1, 2, 3, 4, 5.5, 6.25}), floats({2, 3}, {1, 2, 3, 4, 5, 6}), {.absolute = 0.3});
  EXPECT_EQ(difference.mismatches, 1);
  EXPECT_EQ(difference.index, (Ints{1, 1}));
  EXPECT_EQ(difference.absolute, 0.5);
  EXPECT_EQ(difference.relative, 0.1);
  EXPECT_EQ(difference.ulps, 1 << 20);  // Between 4 and 8, float32 numbers are 2^-21 apart.
  EXPECT_EQ(difference.normwise, 0.5 / 6);
}

TEST(Compare, RanksElementsByTheirOwnTolerance) {
  EXPECT_EQ(compare(floats({2}, {1001, 1.5}), floats({2}, {1000, 1}), {.relative = 0.01}).index, Ints{1});
}

TEST(Compare, NoToleranceExcusesANanOrAnInfinity) {
  const Tensor special = floats({3}, {NAN, INFINITY, -INFINITY});
  EXPECT_EQ(compare(special, special).mismatches, 0);
  EXPECT_EQ(compare(floats({3}, {0, 1e38, INFINITY}), special, {.relative = 1, .absolute = 1e300}).mismatches, 3);
}

TEST(Compare, TellsLargeIntegersApart) {
  const std::int64_t large = std::int64_t{1} << 62;
  const TensorType type{DType::Int64, {1}};
  EXPECT_EQ(compare(Tensor::fromInts(type, {large + 1}), Tensor::fromInts(type, {large})).absolute, 1);
}

TEST(Tolerances, FollowTheDtypeAndTheLengthOfSums) {
  EXPECT_EQ(spacingAt(DType::Float16, 2048), 2);
  EXPECT_EQ(spacingAt(DType::Float16, 0), 0x1p-24);
  EXPECT_EQ(defaultTolerance(Tensor::scalar(DType::Float16, 1)).relative, 4 * 0x1p-10);
  EXPECT_DOUBLE_EQ(defaultTolerance(floats({2}, {1, -8}), 100).absolute, 4 * 0x1p-23 * 10 * 8);
  EXPECT_EQ(defaultTolerance(test::ints({1}, {7}), 100).absolute, 0);
}

TEST(TensorNear, AMaskDoesNotExcuseItsNeighbours) {
  EXPECT_THAT(floats({4}, {1, 2.01, -1e9, -1e9}), Not(TensorNear(floats({4}, {1, 2, -1e9, -1e9}))));
}

TEST(TensorNear, MatchesWithinToleranceAndExplainsOtherwise) {
  const Tensor expected = floats({2}, {1, 2});
  EXPECT_THAT(floats({2}, {1, 2 + 0x1p-22}), TensorNear(expected));
  EXPECT_THAT(floats({2}, {1, 2.01}), Not(TensorNear(expected)));
  EXPECT_THAT(floats({2}, {1, 2.01}), TensorNear(expected, {.absolute = 0.02}));
  EXPECT_THAT(floats({1, 2}, {1, 2}), Not(TensorNear(expected)));

  testing::StringMatchResultListener listener;
  testing::ExplainMatchResult(TensorNear(expected), floats({2}, {1, 3}), &listener);
  EXPECT_THAT(listener.str(), HasSubstr("at [1], 3 should be 2"));
}

}  // namespace
}  // namespace tilestep
