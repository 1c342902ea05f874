#pragma once

#include <functional>

#include "ir/core/builder.h"
#include "ir/passes/memory/options.h"

namespace tilestep::passes {

/// Makes one collective of those that are alike, in one period and place, and independent of each other. Its latency is
/// paid once, and all its operands are live together. The graph has no parameters or results.
void mergeCollectives(Program& program, GraphId graph, const CollectiveMerging& merging);

/// Joins the operands for one `collective` of that kind, and returns what it gives for each.
Values throughOneCollective(OpKind kind, const Values& operands, const std::function<Value(Value)>& collective);

}  // namespace tilestep::passes
