#pragma once

#include <optional>
#include <vector>

#include "ir/core/builder.h"

namespace tilestep::passes {

struct Access {
  ValueId value;
  bool writes = false;
};

/// One op as the user wrote it, whatever number of ops it became. Making a view accesses nothing.
struct Action {
  std::vector<Access> accesses;
  Ints befores;  ///< The positions of earlier actions that it is bound to follow.
};

/// A write, and another access to some of the same elements, that could happen in either order.
struct Ambiguity {
  struct Site {
    std::int64_t action = 0;
    std::int64_t access = 0;
  };

  Site write;
  Site other;
};

/// `actions` are those of a graph whose values name storage (see aliases.h), in an order in which they can run.
std::optional<Ambiguity> findAmbiguity(const Program& program, GraphId graph, const std::vector<Action>& actions,
                                       const Evaluator& evaluator);

}  // namespace tilestep::passes
