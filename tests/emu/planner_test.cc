#include "emu/lower/planner/access.h"
#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using emu::Access;

TEST(Runs, OfABoxAreItsRowsUntilTheyAreWhole) {
  const Access access = Access::byLoops({0, 1, 2});
  const Shape shape{6, 8, 10};
  EXPECT_EQ(access.runs({3, 4, 5}, shape, shape), 12);
  EXPECT_EQ(access.runs({3, 4, 10}, shape, shape), 3);
  EXPECT_EQ(access.runs({3, 8, 10}, shape, shape), 1);
}

TEST(Runs, EndWhereTheBlocksThatHoldTheOperandDo) {
  const Access access = Access::byLoops({0, 1});
  EXPECT_EQ(access.runs({2, 4}, {8, 12}, {4, 4}), 1);
  EXPECT_EQ(access.runs({2, 8}, {8, 16}, {4, 4}), 4);
  // Of the boxes that start at 0, 3, 6 and 9, the middle two cross an edge.
  EXPECT_EQ(access.runs({1, 3}, {8, 12}, {4, 4}), 1.5);
}

std::vector<const emu::ComputeSet*> computeSetsOf(const emu::Emulator& emulator) {
  std::vector<const emu::ComputeSet*> sets;
  for (const emu::Step& step : emulator.deviceProgram().steps) {
    if (const auto* set = step.as<emu::ComputeSet>()) sets.push_back(set);
  }
  return sets;
}

TEST(Plans, OfEqualCostTakeWholeRows) {
  const auto negate = [](Builder&, const Values& in) { return Values{-in[0]}; };
  const emu::Emulator emulator(streamed({{DType::Float32, {8, 64, 64}}}, negate), mk2With(32));
  EXPECT_EQ(computeSetsOf(emulator).at(0)->grid.block, (Shape{1, 16, 64}));
}

}  // namespace
}  // namespace tilestep::test
