#include <algorithm>

#include "tilestep/check.h"

namespace tilestep {
namespace {

constexpr std::size_t lossesListed = 10;

std::string describeDifference(const CheckResult& result) {
  const ValueCheck& first = *result.firstDifference;
  std::string text = fmt::format(
      "First difference: {}\n"
      "  own error:        {}\n"
      "  allowed:          {:.3g} + {:.3g} * |expected|\n"
      "  normwise:         {:.3g} of its own, {:.3g} with what it inherited\n",
      toString(first.site), toString(first.own), first.tolerance.absolute, first.tolerance.relative, first.own.normwise,
      first.total.normwise);
  const auto& values = result.values;
  const auto wrong = std::ranges::count_if(values, [](const ValueCheck& value) { return value.own.mismatches > 0; });
  const auto heirs = std::ranges::count_if(
      values, [](const ValueCheck& value) { return value.own.mismatches == 0 && value.total.mismatches > 0; });
  return text + fmt::format("Values compared: {}. Wrong by their own error: {}. Wrong only by inheritance: {}.\n",
                            values.size(), wrong, heirs);
}

std::string describeAgreement(const std::vector<ValueCheck>& values) {
  std::string text = fmt::format("All {} values agree.\n", values.size());
  for (const auto& [label, error] : {std::pair{"own", &ValueCheck::own}, {"accumulated", &ValueCheck::total}}) {
    const auto normwise = [member = error](const ValueCheck& value) { return (value.*member).normwise; };
    const auto worst = std::ranges::max_element(values, {}, normwise);
    if (worst == values.end() || normwise(*worst) == 0) continue;
    text += fmt::format("  Largest {} error: {:.2g} of the largest magnitude, in {}\n", label, normwise(*worst),
                        toString(worst->site));
  }
  return text;
}

std::string describeLosses(const std::vector<ValueCheck>& losses) {
  std::string text = fmt::format(
      "Precision lost against float64, as a share of each value's largest magnitude:\n"
      "  {:>9}  {:>11}\n",
      "own", "accumulated");
  for (std::size_t i = 0; i < std::min(losses.size(), lossesListed); ++i) {
    text += fmt::format("  {:9.2e}  {:11.2e}  {}\n", losses[i].own.normwise, losses[i].total.normwise,
                        toString(losses[i].site));
  }
  return text;
}

}  // namespace

std::string toString(const Site& site) {
  std::string text = fmt::format("'{}' from {}", site.value, site.op.empty() ? "the inputs" : site.op);
  if (site.replica > 0) text += fmt::format(", replica {}", site.replica);
  if (site.occurrence > 0) text += fmt::format(", occurrence {}", site.occurrence);
  return text;
}

std::string toString(const CheckResult& result) {
  std::string text = result.firstDifference ? describeDifference(result) : describeAgreement(result.values);
  if (!result.unobserved.empty()) {
    text += fmt::format("Values not observed, and so checked through their users: {}.\n", result.unobserved.size());
  }
  if (result.firstInfinity) text += fmt::format("First infinity: {}\n", toString(*result.firstInfinity));
  if (result.firstNan) text += fmt::format("First NaN: {}\n", toString(*result.firstNan));
  if (!result.precisionLosses.empty()) text += describeLosses(result.precisionLosses);
  text.pop_back();
  return text;
}

}  // namespace tilestep
