// The operators that name storage. Every in-place op of PopXL is its pure namesake followed by Assign.

#include <cstdlib>

#include "ir/base/error.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

/// (target, content).
Values assign(const CompositeCall& call) {
  const Value target = call.input(0);
  const Value content = call.input(1);
  if (content.type() != target.type()) {
    throw Error("cannot write {} into a tensor of {}: the two must be alike", content.type(), target.type());
  }
  return {content};
}

/// A view takes the attributes of the movement primitive that it stands for.
Composite::Expansion viewBy(OpKind movement) {
  return [movement](const CompositeCall& call) {
    for (const std::int64_t step : call.attributes.ints("steps", {})) {
      if (std::abs(step) != 1) throw Error("a view cannot have a step of {}: use 1 or -1", step);
    }
    return call.builder.primitive(movement, call.inputs(), call.attributes);
  };
}

}  // namespace

void addAliases(OpTable& table) {
  table.add({.name = "popxl::Assign", .expand = assign, .writes = {0}});
  const auto addView = [&](std::string name, OpKind movement, std::vector<std::string> attributes) {
    table.add(
        {.name = std::move(name), .attributes = std::move(attributes), .expand = viewBy(movement), .isView = true});
  };
  addView("popxl::ReshapeView", OpKind::Reshape, {"shape"});
  addView("popxl::TransposeView", OpKind::Transpose, {"permutation"});
  addView("popxl::SliceView", OpKind::Slice, {"starts", "sizes", "steps"});
  addView("popxl::ConcatView", OpKind::Concat, {"axis"});
}

}  // namespace tilestep::ops::popxl
