#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilestep {

/// If `text` matches `pattern`, in which only * is special: what each * stands for, the earlier ones as short as can
/// be.
std::optional<std::vector<std::string>> matchPattern(std::string_view pattern, std::string_view text);

/// The patterns that an option was given. One that matches nothing is a mistake.
class Patterns {
 public:
  Patterns(std::string option, std::vector<std::string> patterns);

  bool match(const std::vector<std::string>& names);
  /// Throws for a pattern that has not matched. `what` they were tried on: "op", say.
  void checkAllMatched(std::string_view what) const;

 private:
  std::string option_;
  std::vector<std::string> patterns_;
  std::vector<bool> hasMatched_;
  std::vector<std::string> tried_;
};

}  // namespace tilestep
