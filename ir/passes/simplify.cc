#include "ir/passes/simplify.h"

#include <algorithm>
#include <tuple>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/float8_products.h"
#include "ir/passes/fold.h"
#include "ir/passes/gather_first.h"
#include "ir/passes/narrow_movements.h"
#include "ir/passes/pack_weights.h"
#include "ir/passes/trim_convolutions.h"

namespace tilestep::passes {
namespace {

/// Enough of a constant to tell most from one another without reading them whole.
constexpr std::size_t sampledBytes = 64;

/// Work is never merged across these: recomputation and pipelining repeat it on purpose.
auto whereAndWhen(const OpContext& context) { return std::tuple(context.place(), context.stage, context.phase); }

/// A value has one name, so one that is named can stand in only for one that is not.
bool canStandIn(Value value, const ValueInfo& replaced) { return replaced.name.empty() || value.name().empty(); }

std::optional<Values> mergeMovements(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
  if (op.kind != OpKind::Reshape && op.kind != OpKind::Transpose && op.kind != OpKind::Broadcast) return std::nullopt;
  const Op* const inner = builder.producerOf(inputs[0]);
  if (inner == nullptr || inner->kind != op.kind || whereAndWhen(inner->context) != whereAndWhen(op.context)) {
    return std::nullopt;
  }
  const Value source = builder.value(inner->inputs[0]);
  const ValueInfo& result = old[op.outputs[0]];
  // The value in between may now be dead. Its source has the same elements in the same order.
  if (ProbeId& probe = builder.graph()[source.id()].probe; !probe && op.kind == OpKind::Reshape) {
    std::swap(probe, builder.graph()[inputs[0].id()].probe);
  }
  Value merged;
  if (op.kind == OpKind::Transpose) {
    merged = transpose(source, permuted(inner->attributes.ints("permutation"), op.attributes.ints("permutation")));
  } else {
    merged = op.kind == OpKind::Reshape ? reshape(source, result.type.shape) : broadcastTo(source, result.type.shape);
  }
  if (canStandIn(merged, result)) return Values{merged};
  return builder.primitive(OpKind::Reshape, {merged}, {{"shape", result.type.shape}});
}

/// Widening a float and rounding it back changes nothing.
std::optional<Values> skipRoundTrips(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
  const Op* const inner = op.kind == OpKind::Convert ? builder.producerOf(inputs[0]) : nullptr;
  if (inner == nullptr || inner->kind != OpKind::Convert || whereAndWhen(inner->context) != whereAndWhen(op.context)) {
    return std::nullopt;
  }
  const Value source = builder.value(inner->inputs[0]);
  const TensorType& result = old[op.outputs[0]].type;
  if (source.dtype() != result.dtype || inputs[0].dtype() != accumulatorOf(result.dtype) || isNarrow(result.dtype)) {
    return std::nullopt;
  }
  return builder.primitive(OpKind::Reshape, {source}, {{"shape", result.shape}});
}

class RepeatedWork {
 public:
  std::optional<Values> rewrite(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    if (op.kind >= OpKind::Copy) return std::nullopt;
    std::vector<std::size_t>& candidates = earlier_[keyOf(old, op, inputs)];
    for (const std::size_t index : candidates) {
      const Op& other = builder.graph().ops[index];
      if (other.attributes != op.attributes || other.context.annotations != op.context.annotations) continue;
      Values results;
      for (std::size_t i = 0; i < op.outputs.size(); ++i) {
        results.push_back(builder.value(other.outputs[i]));
        // The earlier op stays the only candidate of its kind, however many named copies there are.
        if (!canStandIn(results.back(), old[op.outputs[i]])) return std::nullopt;
      }
      return results;
    }
    candidates.push_back(builder.graph().ops.size());
    return std::nullopt;
  }

 private:
  using Key =
      std::tuple<OpKind, std::vector<ValueId>, Ints, std::vector<std::byte>, const void*, decltype(whereAndWhen({}))>;

  static Key keyOf(const Graph& old, const Op& op, const Values& inputs) {
    std::span<const std::byte> content;
    const void* identity = nullptr;
    if (op.kind == OpKind::Constant) {
      // A timing-only run may not have read a model's weights, so what they hold must decide nothing.
      const Tensor& value = op.attributes.tensor("value");
      if (value.isDeferred() || (value.elements() > 1 && !old[op.outputs[0]].name.empty())) {
        identity = value.identity();
      } else {
        content = value.bytes().first(std::min(value.bytes().size(), sampledBytes));
      }
    }
    // An unrolled loop takes many slices of one shape from one value.
    const Ints& detail = op.kind == OpKind::Slice ? op.attributes.ints("starts") : old[op.outputs[0]].type.shape;
    return {op.kind, idsOf(inputs), detail, {content.begin(), content.end()}, identity, whereAndWhen(op.context)};
  }

  std::map<Key, std::vector<std::size_t>> earlier_;  ///< Positions in the new graph.
};

}  // namespace

void simplify(Program& program, const Evaluator& evaluator) { simplify(program, calleesFirst(program), evaluator); }

void simplify(Program& program, const std::vector<GraphId>& roots, const Evaluator& evaluator) {
  for (const GraphId graph : calleesFirst(program, roots)) {
    trimConvolutions(program, graph);
    narrowFloat8Products(program, graph);
    narrowMovements(program, graph);
    gatherFirst(program, graph);
    removeDeadOps(program, graph);
    packWeights(program, graph);
    rewriteGraph(program, graph, [](Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
      return (op.kind == OpKind::Convert ? skipRoundTrips : mergeMovements)(builder, old, op, inputs);
    });
    RepeatedWork repeated;
    rewriteGraph(program, graph, std::bind_front(&RepeatedWork::rewrite, &repeated));
    // Folding comes after sharing, and sees only live users, so that it does not copy a constant for each.
    removeDeadOps(program, graph);
    fold(program, graph, evaluator);
    removeDeadOps(program, graph);
  }
}

}  // namespace tilestep::passes
