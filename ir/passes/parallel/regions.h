#pragma once

#include <map>
#include <set>

#include "ir/passes/editing.h"
#include "ir/passes/parallel/splits.h"

namespace tilestep::passes {

/// Finds where splitting pays. A *region* opens at a product or a look-up whose weight is split, and spreads through
/// the ops that read its result. At best it closes in a product that sums over the split, with one all-reduce.
class Regions {
 public:
  struct Opening {
    Division division;
    bool spreads = false;  ///< Otherwise the result is gathered at once, because an op beyond would need it whole.
  };

  /// The variables in `inputs` are no weights, and those in `whole` cannot be split.
  Regions(const Graph& graph, const Dataflow& flow, const Divider& divider, const std::set<VariableId>& inputs,
          const std::set<VariableId>& whole)
      : graph_(graph), flow_(flow), divider_(divider), inputs_(inputs), whole_(whole) {}

  /// If a member can make its part of a value from its parts of weights and inputs, with no product between: the
  /// elements of the largest such weight, or 0.
  std::optional<std::int64_t> weightBehind(ValueId value, Split split, std::int64_t depth = 0);

  /// For an op with no operand that is split yet.
  std::optional<Opening> openingAt(const Op& op);
  /// Whether the region of a split result ends only in products' sums, in variables and at the host.
  bool closes(const Op& opener, Split results) const;

 private:
  std::optional<std::int64_t> traceWeight(ValueId value, Split split, std::int64_t depth);

  const Graph& graph_;
  const Dataflow& flow_;
  const Divider& divider_;
  const std::set<VariableId>& inputs_;
  const std::set<VariableId>& whole_;
  std::map<std::pair<ValueId, Split>, std::optional<std::int64_t>> weights_;
};

}  // namespace tilestep::passes
