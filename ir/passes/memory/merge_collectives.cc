#include "ir/passes/memory/merge_collectives.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "ir/core/emit.h"
#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"
#include "ir/passes/ordering.h"

namespace tilestep::passes {
namespace {

/// Equal for the collectives that could be one.
auto likenessOf(const Graph& graph, const Op& op) {
  const ReplicaGroups groups = ReplicaGroups::of(op);
  return std::tuple(op.kind, op.context.place(), graph[op.inputs[0]].type.dtype, groups.size, groups.stride,
                    op.attributes.text("combiner", ""), op.attributes.flag("mean"), stageOf(op), periodOf(op));
}

/// Cuts each period into levels, which end in collectives that do not depend on one another.
void gatherAlike(Program& program, GraphId id) {
  Graph& graph = program[id];
  const std::vector<Ints> predecessors = predecessorsOf(program, graph);
  const std::int64_t count = std::ssize(graph.ops);
  const auto stretchOf = [](const Op& op) { return std::pair(stageOf(op), periodOf(op)); };

  Ints levels(count, 0);
  std::optional<std::pair<std::int64_t, std::int64_t>> stretch;
  std::int64_t first = 0, highest = 0;
  for (const std::int64_t i : range(count)) {
    const Op& op = graph.ops[i];
    if (!isSource(op) && std::exchange(stretch, stretchOf(op)) != stretchOf(op)) first = ++highest;
    levels[i] = first;
    for (const std::int64_t before : predecessors[i]) {
      levels[i] = std::max(levels[i], levels[before] + (isCollective(graph.ops[before].kind) ? 1 : 0));
    }
    highest = std::max(highest, levels[i]);
  }
  // The optimizer's own work waits for the level that needs it, so that its results are not live for longer.
  std::vector<std::optional<std::int64_t>> needed(count);
  for (std::int64_t i = count; i-- > 0;) {
    const Op& op = graph.ops[i];
    if (!isCollective(op.kind) && (op.context.phase == Phase::Update || isSource(op))) {
      levels[i] = needed[i].value_or(levels[i]);
    }
    for (const std::int64_t before : predecessors[i]) {
      needed[before] = std::min(needed[before].value_or(levels[i]), levels[i]);
    }
  }

  using Likeness = decltype(likenessOf(graph, graph.ops[0]));
  std::vector<std::pair<std::int64_t, std::optional<Likeness>>> keys;
  for (const std::int64_t i : range(count)) {
    const Op& op = graph.ops[i];
    keys.emplace_back(levels[i], isCollective(op.kind) ? std::optional(likenessOf(graph, op)) : std::nullopt);
  }
  sortOps(graph, keys);
}

bool merges(const CollectiveMerging& merging, OpKind kind) {
  return (kind == OpKind::AllReduce && merging.allReduces) || (kind == OpKind::AllGather && merging.allGathers) ||
         (kind == OpKind::ReduceScatter && merging.reduceScatters);
}

}  // namespace

Values throughOneCollective(OpKind kind, const Values& operands, const std::function<Value(Value)>& collective) {
  if (operands.size() == 1) return {collective(operands[0])};
  Values parts = operands;
  for (Value& part : parts) part = kind == OpKind::AllReduce ? reshape(part, {part.elements()}) : part;
  const Value all = collective(concat(parts, -1));
  Values results;
  for (std::int64_t start = 0; const Value part : parts) {
    const Value result = sliceAxis(all, -1, start, part.dim(-1));
    results.push_back(kind == OpKind::AllReduce ? reshape(result, operands[results.size()].shape()) : result);
    start += part.dim(-1);
  }
  return results;
}

void mergeCollectives(Program& program, GraphId graph, const CollectiveMerging& merging) {
  const auto anyCollective = [](const Op& op) { return isCollective(op.kind); };
  const bool isAsked = merging.reorders || merging.allReduces || merging.reduceScatters || merging.allGathers;
  if (!isAsked || std::ranges::none_of(program[graph].ops, anyCollective)) return;
  if (merging.reorders) gatherAlike(program, graph);

  Rebuild rebuild(program, graph);
  const std::span<const Op> ops = rebuild.old.ops;
  for (std::size_t begin = 0, end = 1; begin < ops.size(); begin = end++) {
    const Op& first = ops[begin];
    const auto joins = [&](const Op& next) {
      return next.kind == first.kind && likenessOf(rebuild.old, next) == likenessOf(rebuild.old, first) &&
             rebuild.values[next.inputs[0]];
    };
    while (merges(merging, first.kind) && end < ops.size() && joins(ops[end])) ++end;
    if (end == begin + 1) {
      rebuild.keep(first);
      continue;
    }
    std::vector<ValueId> operands, results;
    for (const Op& op : ops.subspan(begin, end - begin)) {
      operands.push_back(op.inputs[0]);
      results.push_back(op.outputs[0]);
    }
    Builder& builder = rebuild.builder;
    builder.context = first.context;
    builder.context.origin.name = fmt::format("{} and {} more", first.context.origin.name, operands.size() - 1);
    rebuild.values.bind(results, throughOneCollective(first.kind, rebuild.values.of(operands), [&](Value all) {
                          return builder.primitive(first.kind, {all}, first.attributes)[0];
                        }));
  }
}

}  // namespace tilestep::passes
