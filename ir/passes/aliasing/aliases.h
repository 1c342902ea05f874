#pragma once

// Until `functionalize` has run, a value names storage: every use, a graph's results included, sees what was last
// written to it through any alias. Views and writers are the composites that say so (Composite::isView and writes).

#include <vector>

#include "ir/core/program.h"

namespace tilestep::passes {

bool isView(const Program& program, const Op& op);

/// The operands that the op writes: its result i is the new content of the i-th, and another name for it.
std::vector<ValueId> writtenBy(const Program& program, const Op& op);

/// Which values of one graph share storage. The graph must outlive this, unchanged.
class Aliases {
 public:
  Aliases(const Program& program, const Graph& graph);

  /// The first value to name just this storage: the one that a chain of writers began with.
  ValueId ownerOf(ValueId id) const { return owners_[id.index]; }
  /// The op that made the owner, if that is a view. Its operands are the bases.
  const Op* viewOf(ValueId id) const { return views_[ownerOf(id).index]; }
  /// The values with storage of their own that `id` names all or part of.
  const std::vector<ValueId>& rootsOf(ValueId id) const { return rootLists_[listOf_[id.index]]; }

  /// The one movement primitive that a view stands for.
  Op movementOf(const Op& view) const;

 private:
  void addView(const Op& view);

  const Program& program_;
  const Graph& graph_;
  std::vector<ValueId> owners_;
  std::vector<const Op*> views_;
  std::vector<std::vector<ValueId>> rootLists_;
  std::vector<std::int64_t> listOf_;  ///< Values share a list, since a chain of views may be thousands long.
};

}  // namespace tilestep::passes
