#include "ir/base/patterns.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep {

std::optional<std::vector<std::string>> matchPattern(std::string_view pattern, std::string_view text) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text ? std::optional(std::vector<std::string>()) : std::nullopt;
  if (!text.starts_with(pattern.substr(0, star))) return std::nullopt;
  text.remove_prefix(star);
  std::vector<std::string> matched;
  while (star != std::string_view::npos) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    const std::string_view literal = pattern.substr(0, star);
    const bool isLast = star == std::string_view::npos;
    const std::size_t at = isLast ? text.rfind(literal) : text.find(literal);
    if (at == std::string_view::npos || (isLast && !text.ends_with(literal))) return std::nullopt;
    matched.emplace_back(text.substr(0, at));
    text.remove_prefix(at + literal.size());
  }
  return matched;
}

Patterns::Patterns(std::string option, std::vector<std::string> patterns)
    : option_(std::move(option)), patterns_(std::move(patterns)), hasMatched_(patterns_.size()) {}

bool Patterns::match(const std::vector<std::string>& names) {
  bool any = false;
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    if (std::ranges::any_of(names, [&](const auto& name) { return matchPattern(patterns_[i], name).has_value(); })) {
      any = hasMatched_[i] = true;
    }
  }
  if (!patterns_.empty()) tried_.insert(tried_.end(), names.begin(), names.end());
  return any;
}

void Patterns::checkAllMatched(std::string_view what) const {
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    if (hasMatched_[i]) continue;
    const std::string& pattern = patterns_[i];
    const bool isPart = std::ranges::any_of(tried_, [&](const auto& name) { return name.find(pattern) != name.npos; });
    throw Error("{} '{}' matches no {}{}", option_, pattern, what,
                isPart ? fmt::format("; for all that have it in their names, give '*{}*'", pattern)
                       : didYouMean(pattern, tried_));
  }
}

}  // namespace tilestep
