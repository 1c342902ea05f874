#pragma once

#include <fmt/format.h>

#include "ir/base/error.h"

namespace tilestep::passes {

/// An Error that a front end may have words of its own for, as PopART does: programs match the start of its messages.
class Refusal : public Error {
 public:
  template <class... Args>
  Refusal(const char* refusalKind, fmt::format_string<const Args&...> format, const Args&... args)
      : Error(format, args...), kind(refusalKind), facts{fmt::format("{}", args)...} {}

  const char* kind;
  std::vector<std::string> facts;  ///< What the message names, in its order.
};

}  // namespace tilestep::passes
