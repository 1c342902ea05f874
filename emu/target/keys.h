#pragma once

#include <optional>
#include <variant>

#include "emu/target/target.h"

namespace tilestep::emu {

struct Key {
  std::string_view name;
  /// An optional number may be "auto". A string is a name, or for the topology also a list of links.
  std::variant<std::int64_t*, double*, Cycles*, Bytes*, std::optional<Bytes>*, bool*, std::string*> field;
  double least = 0;
  double most = 0;
  std::int64_t sinceFormat = 1;  ///< The first format of target files that has it.
};

/// Every key, bound to its field of `target`. The ranges keep all cycle counts and addresses far from overflow.
std::vector<Key> keysOf(Target& target);

/// Throws for an unknown key or a value out of range. `number` is absent if `text` is not one.
void assign(Target& target, std::string_view name, std::optional<double> number, std::string_view text);

}  // namespace tilestep::emu
