#include "ir/passes/memory/serialize_products.h"

#include <algorithm>
#include <utility>

#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"
#include "ir/passes/refusal.h"

namespace tilestep::passes {
namespace {

using Axis = Serialization::Axis;

bool awaitsCutting(const Op& op) {
  const std::optional<Serialization>& how = op.context.annotations.serialization;
  return how && how->parts > 1 && (op.kind == OpKind::Dot || op.kind == OpKind::Composite);
}

Value productInTurns(Builder& builder, const Op& op, const Values& inputs, DType resultType) {
  const Serialization how = *std::exchange(builder.context.annotations.serialization, std::nullopt);
  const Value lhs = inputs[0], rhs = inputs[1];
  const std::int64_t length = how.axis == Axis::Rows ? lhs.dim(1) : how.axis == Axis::Inner ? lhs.dim(2) : rhs.dim(2);
  if (length % how.parts != 0) {
    throw Refusal("indivisible_product", "{} cannot be serialised: its axis of {} is no multiple of {}", describe(op),
                  length, how.parts);
  }
  const bool sums = how.axis == Axis::Inner;
  const std::int64_t size = length / how.parts, resultAxis = how.axis == Axis::Rows ? 1 : 2;
  Values parts;
  for (const std::int64_t turn : range(how.parts)) {
    const auto cut = [&](Value x, std::int64_t axis) { return sliceAxis(x, axis, turn * size, size); };
    Epilogue epilogue{.scale = op.attributes.real("scale", 1),
                      .isWide = op.attributes.flag("wide") || (sums && how.keepsPrecision)};
    if (inputs.size() > 2 && (!sums || turn == 0)) {
      epilogue.addend = !sums && inputs[2].dim(resultAxis) > 1 ? cut(inputs[2], resultAxis) : inputs[2];
    }
    const Value left = how.axis == Axis::Columns ? lhs : cut(lhs, sums ? 2 : 1);
    const Value right = how.axis == Axis::Rows ? rhs : cut(rhs, sums ? 1 : 2);
    const Value part = dot(left, right, epilogue);
    if (sums && turn > 0) {
      parts[0] = stored(parts[0] + part);
    } else {
      parts.push_back(part);
    }
  }
  if (sums) return convert(parts[0], resultType);
  builder.context.annotations.serialization = how;
  return concat(parts, resultAxis);
}

std::optional<Values> cutProduct(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
  if (!awaitsCutting(op)) return std::nullopt;
  if (op.kind == OpKind::Composite) return expandAsNew(builder, op, inputs);
  return Values{productInTurns(builder, op, inputs, old[op.outputs[0]].type.dtype)};
}

}  // namespace

void serializeProducts(Program& program, GraphId graph) {
  for (const GraphId id : calleesFirst(program, {graph})) {
    while (std::ranges::any_of(program[id].ops, awaitsCutting)) rewriteGraph(program, id, cutProduct);
  }
}

}  // namespace tilestep::passes
