// Every expected figure is worked out by hand from docs/machine.md and the presets.

#include <gtest/gtest.h>

#include "emu/vertices/function_costs.h"
#include "emu/vertices/vertices.h"

namespace tilestep::test {
namespace {

using enum DType;
using emu::ProductMethod;

constexpr std::int64_t dispatch = 82;

emu::Contraction product(DType operands, DType sums, std::size_t axes = 1) {
  return {operands, sums, sums, Ints(axes, 1), Ints(axes, 1)};
}

std::int64_t cyclesOf(const emu::Contraction& contraction, const Shape& block, const std::string& preset = "mk2") {
  const emu::Target target = emu::loadTarget(preset);
  return emu::contractionVertex(contraction)->cost(target, block).total(target).count();
}

ProductMethod methodOf(const emu::Contraction& contraction, const Shape& block) {
  return emu::cheapestMethod(emu::loadTarget("mk2"), contraction, block);
}

TEST(ProductCost, OneBlockTakesFourCyclesARow) {
  EXPECT_EQ(cyclesOf(product(Float16, Float16), {16, 1, 1, 1, 16, 600}), 4 * 600 + 330);
}

TEST(ProductCost, EachBlockPaysForItsLoadAndItsRestart) {
  // 2 groups of input channels by 3 of outputs, and 100 rows to a worker.
  EXPECT_EQ(cyclesOf(product(Float16, Float16), {32, 1, 1, 1, 48, 600}),
            dispatch + 12 + 2 * 33 + 2 * 3 * (25 + 64 + 6 * (19 + 4 * 100)));
}

TEST(ProductCost, Float32ZeroesItsSumsFirst) {
  EXPECT_EQ(cyclesOf(product(Float32, Float32), {16, 1, 1, 1, 16, 600}),
            dispatch + 12 + 2 * (33 + 25 + 64 + 6 * (22 + 8 * 100)) + 6 * (2 + 8 * 100));
}

TEST(ProductCost, AWindowIsWalkedLineByLine) {
  // 9 passes. A worker has 2 lines of 24, and zeroes 16 x 48 sums in 192 vectors.
  EXPECT_EQ(cyclesOf(product(Float16, Float16, 2), {16, 3, 3, 1, 1, 16, 12, 24}),
            dispatch + 127 + 6 * (26 + 192) + 9 * (30 + 64 + 6 * (18 + 2 * (6 + 4 * 24))));
}

TEST(ProductCost, Float8TakesTwiceTheChannelsOnTheC600AndIsCastElsewhere) {
  const Shape block{64, 1, 1, 1, 16, 600};
  const emu::Contraction narrow = product(Float8E4M3FNUZ, Float16);
  EXPECT_EQ(cyclesOf(narrow, block, "c600"), dispatch + 12 + 2 * (33 + 25 + 64 + 6 * (19 + 4 * 100)));
  // The operands' 616 x 64 elements are 1,643 vectors to a worker.
  EXPECT_EQ(cyclesOf(narrow, block), cyclesOf(product(Float16, Float16), block) + 6 * (39 + 1643));
}

TEST(ProductCost, ADepthwiseWindowTakesAnIssueForEachOfItsRows) {
  // 8 channels are 2 x 3 passes. A worker has 2 lines of 24, and zeroes 96 vectors.
  const Shape block{1, 3, 3, 1, 8, 1, 12, 24};
  EXPECT_EQ(methodOf(product(Float16, Float16, 2), block), ProductMethod::Depthwise);
  EXPECT_EQ(cyclesOf(product(Float16, Float16, 2), block),
            dispatch + 127 + 6 * (26 + 96) + 6 * (30 + 64 + 6 * (18 + 2 * (20 + 24))));
  // Float32 has no such mode: 384 dot products of 14 + 5 issues beat 192 vectors of 18 + 39.
  EXPECT_EQ(methodOf(product(Float32, Float32, 2), block), ProductMethod::MatrixVector);
}

TEST(ProductCost, AMatrixTimesAVectorLoadsNoWeights) {
  // A worker has 2 dot products of 256 vectors.
  const Shape block{1024, 1, 1, 1, 12, 1};
  EXPECT_EQ(methodOf(product(Float16, Float16), block), ProductMethod::MatrixVector);
  EXPECT_EQ(cyclesOf(product(Float16, Float16), block), dispatch + 11 + 6 * (29 + 2 * (14 + 256)));
}

std::int64_t issuesOf(OpKind kind, DType dtype, std::optional<double> second = {}) {
  return emu::costOf({kind, dtype, dtype}, {}, second).alone;
}

TEST(FunctionCost, EachFunctionHasItsOwnRateInEachType) {
  EXPECT_EQ(issuesOf(OpKind::Pow, Float16), 4 * 325);
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32), 2 * 312);
  EXPECT_EQ(issuesOf(OpKind::Sin, Float32), 2 * 2300);
  EXPECT_EQ(issuesOf(OpKind::Atan, Float32), 2 * 136);
  EXPECT_EQ(issuesOf(OpKind::Div, Int32), 277);
}

TEST(FunctionCost, SimpleExponentsAvoidThePowerFunction) {
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32, 2), issuesOf(OpKind::Neg, Float32));
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32, 0.5), issuesOf(OpKind::Sqrt, Float32));
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32, -1), 2 * 3);
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32, 5), 4);  // Two squarings and a product, after the load.
  EXPECT_EQ(issuesOf(OpKind::Pow, Float32, 0.3), 2 * 312);
}

}  // namespace
}  // namespace tilestep::test
