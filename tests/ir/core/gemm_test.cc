#include "ir/numerics/gemm.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <vector>

#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

template <class T>
std::vector<T> product(GemmShape shape, const std::vector<T>& lhs, const std::vector<T>& rhs) {
  std::vector<T> result(shape.rows * shape.columns, T{7});
  gemm(std::is_same_v<T, float> ? DType::Float32 : DType::Float64, shape, {shape.inner, shape.columns, shape.columns},
       lhs.data(), rhs.data(), result.data());
  return result;
}

/// Small integers, whose sums are exact in any order, on shapes that end at every place in a patch, block and run.
template <class T>
void expectExactSums() {
  std::mt19937 random(1);
  const auto upTo = [&](int limit) { return static_cast<std::int64_t>(random() % (limit + 1)); };
  for (int trial = 0; trial < 200; ++trial) {
    const GemmShape shape{upTo(27), upTo(trial % 4 ? 9 : 600), upTo(trial % 5 ? 70 : 600)};
    std::vector<T> lhs(shape.rows * shape.inner), rhs(shape.inner * shape.columns), sums(shape.rows * shape.columns);
    for (auto* operand : {&lhs, &rhs}) {
      for (T& x : *operand) x = static_cast<T>(upTo(16) - 8);
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      for (std::int64_t k = 0; k < shape.inner; ++k) {
        sums[i] += lhs[i / shape.columns * shape.inner + k] * rhs[k * shape.columns + i % shape.columns];
      }
    }
    ASSERT_EQ(product(shape, lhs, rhs), sums) << shape.rows << " x " << shape.inner << " x " << shape.columns;
  }
}

TEST(Gemm, SumsEveryTermOnce) {
  expectExactSums<float>();
  expectExactSums<double>();
}

TEST(Gemm, EveryInstructionSetReadsStridedOrListedRowsAndWritesOnlyItsOwnColumns) {
  const auto scratch = std::make_unique<GemmScratch>();
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const auto from1To = [&](int limit) { return static_cast<std::int64_t>(1 + random() % limit); };
    const GemmShape shape{from1To(trial % 2 ? 4 : 30), from1To(trial % 5 ? 9 : 300), from1To(trial % 3 ? 20 : 150)};
    const std::int64_t stride = shape.columns + 3;
    std::vector<float> lhs(shape.rows * shape.inner), rhs(20'000 + shape.columns), result(shape.rows * stride, 7);
    for (auto* operand : {&lhs, &rhs}) {
      for (float& x : *operand) x = static_cast<float>(from1To(16) - 8);
    }
    std::vector<std::int64_t> starts(shape.inner);
    const bool isListed = trial % 7 < 4;
    for (std::int64_t k = 0; k < shape.inner; ++k) starts[k] = isListed ? from1To(20'000) : 60 * k;
    std::vector<float> expected = result;
    for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
      if (i % stride >= shape.columns) continue;
      expected[i] = 0;
      for (std::int64_t k = 0; k < shape.inner; ++k) {
        expected[i] += lhs[i / stride * shape.inner + k] * rhs[starts[k] + i % stride];
      }
    }
    for (const SimdKernels& kernels : runnableKernels()) {
      std::vector<float> found = result;
      Lookahead::Range next{reinterpret_cast<std::byte*>(rhs.data()), reinterpret_cast<std::byte*>(&rhs.back())};
      Lookahead lookahead(&next, &next + 1);
      kernels.gemm.float32(shape, {shape.inner, 60, stride, isListed ? starts.data() : nullptr}, lhs.data(), rhs.data(),
                           found.data(), *scratch, lookahead);
      ASSERT_EQ(found, expected) << shape.rows << " x " << shape.inner << " x " << shape.columns;
    }
  }
}

TEST(Gemm, EqualRowsAndColumnsGiveEqualBitsWhereverTheyLie) {
  constexpr std::int64_t inner = 700;
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  std::vector<float> row(inner), column(inner);
  for (auto* operand : {&row, &column}) {
    for (float& x : *operand) x = normal(random);
  }
  const float alone = product({1, inner, 1}, row, column)[0];
  for (const GemmShape shape : {GemmShape{1, inner, 37},
                                {1, inner, 4099},
                                {29, inner, 1},
                                {8, inner, 3},
                                {25, inner, 259},
                                {25, inner, 291},
                                {26, inner, 14},
                                {13, inner, 16},
                                {16, inner, 49}}) {
    std::vector<float> lhs, rhs;
    for (std::int64_t i = 0; i < shape.rows; ++i) lhs.insert(lhs.end(), row.begin(), row.end());
    for (const float x : column) rhs.insert(rhs.end(), shape.columns, x);
    EXPECT_EQ(product(shape, lhs, rhs), std::vector(shape.rows * shape.columns, alone));
  }
}

}  // namespace
}  // namespace tilestep
