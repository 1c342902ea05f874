#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tilestep/check.h"

namespace tilestep {
namespace {

constexpr std::size_t lossesListed = 10;
constexpr std::size_t namesListed = 5;

std::string listOf(const std::vector<std::string>& names) {
  const std::size_t shown = std::min(names.size(), namesListed);
  const std::string text = fmt::format("'{}'", fmt::join(names.begin(), names.begin() + shown, "', '"));
  return shown == names.size() ? text : fmt::format("{} and {} more", text, names.size() - shown);
}

std::string describeDifference(const CheckResult& result) {
  const ValueCheck& first = *result.firstDifference;
  const Tolerance& tolerance = first.tolerance;
  std::string text = fmt::format(
      "First difference: {}\n"
      "  own error:        {}\n"
      "  allowed there:    {:.3g}\n"
      "  normwise:         {:.3g} of its own, {:.3g} with what it inherited\n",
      toString(first.site), toString(first.own),
      tolerance.absolute + (std::isfinite(first.own.expected) ? tolerance.relative * std::abs(first.own.expected) : 0),
      first.own.normwise, first.total.normwise);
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

std::string describeCoverage(const CheckResult& result) {
  std::string text;
  if (result.dumpIsWider) {
    text += "The dump has more digits than the model's types, so it was judged as computed without their roundings.\n";
  } else if (result.dumpSkipsRoundings) {
    text += "The dump's runtime goes on from values that it has not rounded, and was judged so.\n";
  }
  if (!result.unobserved.empty()) {
    text += fmt::format("Values not observed, and so checked through their users: {}.\n", result.unobserved.size());
  }
  if (!result.ignored.empty()) {
    text +=
        fmt::format("In the dump but not computed once per batch, and so not compared: {}.\n", listOf(result.ignored));
  }
  std::vector<std::string> open;
  for (const ValueCheck& value : result.values) {
    if (value.unbounded > 0) open.push_back(value.site.value);
  }
  if (!open.empty()) {
    text += fmt::format("Some elements hang on a near tie, and could be anything: {}.\n", listOf(open));
  }
  return text;
}

std::string describeNonFinite(const CheckResult& result) {
  std::string text;
  if (result.firstInfinity) text += fmt::format("First infinity: {}\n", toString(*result.firstInfinity));
  if (result.firstNan) text += fmt::format("First NaN: {}\n", toString(*result.firstNan));
  if (!result.nonFiniteOutputs.empty()) {
    return text + fmt::format("Outputs that are not finite: {}.\n", listOf(result.nonFiniteOutputs));
  }
  if (text.empty()) return text;
  return text + fmt::format("Every output is finite{}.\n",
                            result.outputErrors.empty() ? "; --float64 tells whether it is right" : "");
}

std::string describeOutputErrors(const std::map<std::string, Difference>& errors) {
  std::string text = "Error of each output against float64:\n";
  for (const auto& [name, error] : errors) {
    text += fmt::format("  '{}': {:.2g} of its largest magnitude", name, error.normwise);
    if (error.absolute > 0) {
      text += fmt::format("; at {}, {:.6g} for {:.6g}", toString(error.index), error.actual, error.expected);
    }
    text += '\n';
  }
  return text;
}

std::string describeRangeLosses(std::vector<RangeLoss> losses) {
  std::ranges::stable_sort(losses, {},
                           [](const RangeLoss& loss) { return std::pair{loss.ruins.empty(), !loss.overflows}; });
  std::string text = "Values out of their type's range:\n";
  for (std::size_t i = 0; i < std::min(losses.size(), lossesListed); ++i) {
    const RangeLoss& loss = losses[i];
    const std::string how = loss.elements == 0
                                ? "has subnormal elements"
                                : fmt::format("{} in {} element{}", loss.overflows ? "overflows" : "underflows",
                                              loss.elements, loss.elements == 1 ? "" : "s");
    text += fmt::format("  {} {}, which {}\n", toString(loss.site), how,
                        loss.ruins.empty() ? "is absorbed" : "ruins " + listOf(loss.ruins));
  }
  if (losses.size() > lossesListed) {
    text += fmt::format("  and {} more that are absorbed\n", losses.size() - lossesListed);
  }
  return text;
}

}  // namespace

std::string toString(const Site& site) {
  std::string text = site.op.empty() ? "the inputs" : site.op;
  if (!site.value.empty()) text = fmt::format("'{}' from {}", site.value, text);
  if (site.replica > 0) text += fmt::format(", replica {}", site.replica);
  if (site.occurrence > 0) text += fmt::format(", occurrence {}", site.occurrence);
  return text;
}

std::string toString(const CheckResult& result) {
  std::string text = result.firstDifference ? describeDifference(result) : describeAgreement(result.values);
  text += describeCoverage(result) + describeNonFinite(result);
  if (!result.outputErrors.empty()) text += describeOutputErrors(result.outputErrors);
  if (!result.rangeLosses.empty()) text += describeRangeLosses(result.rangeLosses);
  if (!result.precisionLosses.empty()) text += describeLosses(result.precisionLosses);
  text.pop_back();
  return text;
}

}  // namespace tilestep
