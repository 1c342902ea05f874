#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/core/program.h"

namespace tilestep::passes {

/// For each op, the positions of the ops that it must follow: for their results, or because both use one variable,
/// remote buffer or stream and one of them changes it.
std::vector<Ints> predecessorsOf(const Program& program, const Graph& graph);

/// A stretch of a schedule, and a place within it.
using Turn = std::pair<std::int64_t, std::int64_t>;

/// Sorts the ops by the turns that they want, without changing what the graph does: an op waits for those that it must
/// follow. One that wants no turn goes just before the first op that needs it. Returns the turns that they got, in
/// their new order.
std::vector<Turn> reorder(Program& program, GraphId graph, const std::vector<std::optional<Turn>>& wanted);

}  // namespace tilestep::passes
