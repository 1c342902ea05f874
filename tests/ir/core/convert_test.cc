#include <cmath>

#include "ir/numerics/minifloat.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

std::vector<double> through(DType dtype, const std::vector<double>& values) {
  return floats({std::ssize(values)}, values).converted(dtype).toDoubles();
}

TEST(Convert, Float16HasItsOwnRangeAndPrecision) {
  EXPECT_EQ(through(DType::Float16, {1e-12, 70000, 2049, 2051, 65519, 65520, 0x1p-25, 0x1.8p-24}),
            (std::vector<double>{0, INFINITY, 2048, 2052, 65504, INFINITY, 0, 0x1p-23}));
}

TEST(Convert, Float64IsRoundedOnceOnItsWayToFloat16) {
  // Through float32 this would first become the tie 2049, and then 2048.
  EXPECT_EQ(Tensor::scalar(DType::Float16, 2049 + 0x1p-30).item(), 2050);
}

TEST(Convert, TheFastHalfPathsAgreeWithThePlainOnes) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const Tensor every = Tensor::fromInts({DType::UInt16, {1 << 16}}, range(1 << 16)).viewedAs({dtype, {1 << 16}});
    std::vector<double> plain, between;
    for (const std::int64_t bits : range(1 << 16)) {
      plain.push_back(decodeMinifloat(dtype, bits));
      between.push_back(static_cast<float>((plain.back() + decodeMinifloat(dtype, bits + 1)) / 2));
    }
    EXPECT_TRUE(isClose(every.converted(DType::Float32), floats({1 << 16}, plain)));
    EXPECT_TRUE(isClose(floats({1 << 16}, between).converted(dtype), Tensor::fromDoubles({dtype, {1 << 16}}, between)));
  }
}

TEST(Convert, NarrowFloatsEndWhereTheirFormatsSay) {
  EXPECT_EQ(through(DType::Float8E4M3FN, {448, 464, 0x1p-9, 17}), (std::vector<double>{448, 448, 0x1p-9, 16}));
  EXPECT_EQ(through(DType::Float8E4M3FNUZ, {240, 0x1p-10}), (std::vector<double>{240, 0x1p-10}));
  EXPECT_EQ(through(DType::Float8E5M2, {57344, 1e6}), (std::vector<double>{57344, INFINITY}));
  EXPECT_EQ(through(DType::Float4E2M1FN, {0.3, 2.5, 100, -5.1}), (std::vector<double>{0.5, 2, 6, -6}));
  EXPECT_TRUE(std::isnan(through(DType::Float8E4M3FN, {500})[0]));
  EXPECT_FALSE(std::signbit(through(DType::Float8E5M2FNUZ, {-0.0})[0]));
}

TEST(Convert, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(through(DType::Int8, {-1.9, 300, -1e30, NAN}), (std::vector<double>{-1, 127, -128, 0}));
  EXPECT_EQ(ints({2}, {200, -9}).converted(DType::Int8).toInts(), (Ints{-56, -9}));
  EXPECT_EQ(ints({2}, {9, -9}).converted(DType::Int4).toInts(), (Ints{-7, 7}));
}

}  // namespace
}  // namespace tilestep::test
