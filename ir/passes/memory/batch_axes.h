#pragma once

#include <optional>
#include <vector>

#include "ir/core/program.h"

namespace tilestep::passes {

using OptionalAxis = std::optional<std::int64_t>;

/// How a primitive can work on one slice of a batch at a time.
struct BatchCut {
  std::vector<OptionalAxis> operands;  ///< The axis along which each is sliced. Unset for one that all slices share.
  OptionalAxis result;                 ///< Unset if the slices' results are combined...
  OpKind combiner = OpKind::Add;       ///< ...by this.
  bool runsWhole = false;              ///< The op passes the axis on, but is not sliced.
};

/// The cut into `factor` slices that follows from operand number `operand` having the batch on `axis`, if there is one.
std::optional<BatchCut> batchCutOf(const Graph& graph, const Op& op, std::size_t operand, std::int64_t axis,
                                   std::int64_t factor);

}  // namespace tilestep::passes
