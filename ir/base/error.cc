#include "ir/base/error.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace tilestep {
namespace {

/// Levenshtein distance, ignoring case.
std::size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < to.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(to[j]));
      diagonal = std::exchange(row[j + 1], std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(fmt::format("internal error: expected that {}; please report it", invariant));
}

std::string didYouMean(std::string_view found, const std::vector<std::string>& candidates) {
  const auto distance = [&](const std::string& candidate) { return editDistance(found, candidate); };
  const auto nearest = std::ranges::min_element(candidates, {}, distance);
  if (nearest != candidates.end() && distance(*nearest) <= std::max<std::size_t>(2, found.size() / 3)) {
    return fmt::format("; did you mean '{}'?", *nearest);
  }
  // A name that is cut short, or spelt out, is far from its candidate.
  const auto startsAlike = [&](std::string_view candidate) {
    const std::size_t shared = std::min(found.size(), candidate.size());
    return 2 * shared >= std::max(found.size(), candidate.size()) &&
           editDistance(found.substr(0, shared), candidate.substr(0, shared)) == 0;
  };
  const auto alike = std::ranges::find_if(candidates, startsAlike);
  return alike == candidates.end() ? "" : fmt::format("; did you mean '{}'?", *alike);
}

std::size_t positionOfChoice(std::string_view what, std::string_view name, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, name);
  if (found != choices.end()) return found - choices.begin();
  throw Error("'{}' is not a {} ({}){}", name, what, fmt::join(choices, ", "), didYouMean(name, choices));
}

}  // namespace tilestep
