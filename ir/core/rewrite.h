#pragma once

#include <functional>
#include <optional>

#include "ir/core/builder.h"

namespace tilestep {

/// Emits what replaces `op` and returns its results, or returns nothing to keep the op. `old` is the graph that `op`
/// is in; `inputs` are its operands in the new one. The builder starts in the op's context.
using OpRewrite = std::function<std::optional<Values>(Builder&, const Graph& old, const Op& op, const Values& inputs)>;

/// Rebuilds a graph op by op. Replacement values inherit the names and probes of those that they replace.
void rewriteGraph(Program& program, GraphId graph, const OpRewrite& rewrite, const Evaluator& evaluator = {});

/// Emits the ops of `source`, rewritten if asked, on `arguments`, and returns its results.
Values inlineGraph(Builder& builder, const Graph& source, const Values& arguments, const OpRewrite& rewrite = {});

/// Removes the ops that reach no result and have no side effect.
void removeDeadOps(Program& program, GraphId graph);

/// Replaces every composite in the graphs reachable from `roots` by primitives.
void decompose(Program& program, const std::vector<GraphId>& roots);
/// The same from the program's entry points.
void decompose(Program& program);

}  // namespace tilestep
