// Each kernel that uses vectors, against the plain one beside it.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <vector>

#include "ir/numerics/convert.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

/// Every exponent of both signs, with zeros, subnormals, infinities and NaNs.
std::vector<float> floatsOfEveryKind() {
  std::vector<float> values{-0.0F, INFINITY, -INFINITY, std::bit_cast<float>(0x7f802000U)};
  for (std::uint64_t bits = 0; bits < 1ULL << 32U; bits += 20011) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return values;
}

void expectRoundedOnce(FunctionKernels::Function kernel, double (*exact)(double)) {
  const std::vector<float> x = floatsOfEveryKind();
  std::vector<float> found(x.size());
  kernel(x.data(), found.data(), std::ssize(x));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double truth = exact(x[i]);
    const auto nearest = static_cast<float>(truth);
    ASSERT_EQ(std::isnan(found[i]), std::isnan(truth)) << x[i];
    if (std::isnan(truth)) continue;
    ASSERT_EQ(std::signbit(found[i]), std::signbit(truth)) << x[i];
    const double spacing = std::nextafter(std::abs(nearest), INFINITY) - std::abs(nearest);
    ASSERT_TRUE(found[i] == nearest || std::abs(found[i] - truth) <= 0.51 * spacing) << x[i];
  }
}

TEST(Simd, FunctionsAreWithinJustOverHalfAPlace) {
  for (const SimdKernels& kernels : runnableKernels()) {
    expectRoundedOnce(kernels.functions.exp, [](double x) { return std::exp(x); });
    expectRoundedOnce(kernels.functions.sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
    expectRoundedOnce(kernels.functions.tanh, [](double x) { return std::tanh(x); });
    expectRoundedOnce(kernels.functions.erf, [](double x) { return std::erf(x); });
  }
}

TEST(Simd, Float16ConvertsInBulkAsItDoesOneAtATime) {
  const std::vector<float> wide = floatsOfEveryKind();
  std::vector<std::uint16_t> narrow(wide.size());
  convertElements(DType::Float32, wide.data(), DType::Float16, narrow.data(), std::ssize(wide));
  for (std::size_t i = 0; i < wide.size(); ++i) {
    std::uint16_t alone = 0;
    convertElements(DType::Float32, &wide[i], DType::Float16, &alone, 1);
    ASSERT_EQ(narrow[i], alone) << wide[i];
    narrow[i] = static_cast<std::uint16_t>(i);
  }
  std::vector<std::uint32_t> widened(narrow.size());
  convertElements(DType::Float16, narrow.data(), DType::Float32, widened.data(), std::ssize(narrow));
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    std::uint32_t alone = 0;
    convertElements(DType::Float16, &narrow[i], DType::Float32, &alone, 1);
    ASSERT_EQ(widened[i], alone) << narrow[i];
  }
}

}  // namespace
}  // namespace tilestep
