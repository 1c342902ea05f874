#include "emu/vertices/library_costs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "emu/vertices/costs.h"

namespace tilestep::emu {
namespace {

/// In tile cycles for one element, with all workers busy.
struct LibraryRate {
  std::string_view name;
  double half;
  double single;
};

/// The estimates of PopLibs 3.4.
constexpr auto rates = std::to_array<LibraryRate>({
    {"gelu", 2, 5},  // Float16 is counted from the assembly, where the estimate is 1.25.
    {"gelu_gradient", 1.25, 5},
    {"gelu_erf", 16, 22},
    {"gelu_erf_gradient", 3.75, 15},
    {"swish", 1.25, 5.5},
    {"swish_gradient", 2.25, 7.5},
    {"relu_gradient", 0.75, 1.5},
    {"dropout", 0.5, 1},
    {"random_uniform", 1, 2},
    {"random_normal", 1, 2},
});

}  // namespace

std::optional<FunctionCost> costOfLibraryFunction(std::string_view name, DType dtype) {
  const auto* const rate = std::ranges::find(rates, name, &LibraryRate::name);
  if (rate == rates.end() || dtype == DType::Float64) return {};
  const bool isHalf = dtype == DType::Float16;
  const auto alone =
      static_cast<std::int64_t>(std::ceil((isHalf ? rate->half : rate->single) * static_cast<double>(lanesOf(dtype))));
  return FunctionCost{isHalf ? float16SetUpIssues : setUpIssues, alone,
                      std::max<std::int64_t>(1, alone - noInstruction.alone)};
}

}  // namespace tilestep::emu
