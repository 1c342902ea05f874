#pragma once

#include <optional>
#include <variant>

#include "emu/target/target.h"

namespace tilestep::emu {

struct Key {
  std::string_view name;
  std::variant<std::int64_t*, double*, Cycles*, Bytes*> field;
  double least;
  double most;
  /// The first format of target files that has it. In an earlier one it is 0, which gives that format's machine.
  std::int64_t sinceFormat = 1;
};

/// Every key, bound to its field of `target`. The ranges keep all cycle counts and addresses far from overflow.
std::vector<Key> keysOf(Target& target);

/// Throws for an unknown key or a value out of range. `value` is absent if what the user wrote, `written`, is not a
/// number.
void assign(Target& target, std::string_view name, std::optional<double> value, std::string_view written);

}  // namespace tilestep::emu
