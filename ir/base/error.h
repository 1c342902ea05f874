#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilestep {

/// Bad input: a model, an option or a file. The message says where, what was found and what to do.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The program needs more tile memory than the machine has.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Throws std::logic_error if one of Tilestep's own invariants is broken. Never for checking input.
void ensure(bool holds, const char* invariant);

/// "; did you mean 'x'?" for the candidate nearest to `found`, or "" if none is near.
std::string didYouMean(std::string_view found, const std::vector<std::string>& candidates);

/// Where `name` stands among `choices`. Otherwise throws, saying that it is not a `what`.
std::size_t positionOfChoice(std::string_view what, std::string_view name, const std::vector<std::string>& choices);

}  // namespace tilestep
