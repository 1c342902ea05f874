#include "ir/core/program.h"

#include <algorithm>
#include <array>

#include "ir/base/error.h"

namespace tilestep {
namespace {

constexpr std::int64_t maxCallDepth = 200;

enum class Visit : std::uint8_t { NotYet, Open, Done };

void visitCallees(const Program& program, GraphId id, std::int64_t depth, std::vector<Visit>& visits,
                  std::vector<GraphId>& order) {
  if (!id || id.index >= std::ssize(visits)) throw Error("the program has no graph {}", id.index);
  if (visits[id.index] == Visit::Done) return;
  if (visits[id.index] == Visit::Open) throw Error("the graph '{}' calls itself", program[id].name);
  if (depth > maxCallDepth) throw Error("the graph '{}' is nested more than {} deep", program[id].name, maxCallDepth);
  visits[id.index] = Visit::Open;
  for (const Op& op : program[id].ops) {
    for (const GraphId callee : op.graphs) visitCallees(program, callee, depth + 1, visits, order);
  }
  visits[id.index] = Visit::Done;
  order.push_back(id);
}

template <class IdType, class Table>
IdType appendTo(Table& table, typename Table::value_type entry) {
  table.push_back(std::move(entry));
  return {std::ssize(table) - 1};
}

}  // namespace

std::string_view nameOf(TileSet tileSet) { return tileSet == TileSet::Io ? "io" : "compute"; }

std::string_view nameOf(Phase phase) {
  constexpr auto names = std::to_array<std::string_view>({"forward", "recompute", "backward", "update"});
  return names.at(static_cast<std::size_t>(phase));
}

std::vector<TensorType> Graph::typesOf(const std::vector<ValueId>& ids) const {
  std::vector<TensorType> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back((*this)[id].type);
  return types;
}

GraphId Program::addGraph(std::string name) { return appendTo<GraphId>(graphs, {.name = std::move(name)}); }
VariableId Program::add(Variable variable) { return appendTo<VariableId>(variables, std::move(variable)); }
StreamId Program::add(Stream stream) { return appendTo<StreamId>(streams, std::move(stream)); }
RemoteBufferId Program::add(RemoteBuffer buffer) { return appendTo<RemoteBufferId>(remoteBuffers, std::move(buffer)); }

GraphId Program::entry(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [candidate, graph] : entries) {
    if (candidate == name) return graph;
    names.push_back(candidate);
  }
  throw Error("the program has no entry point '{}'{}", name, didYouMean(name, names));
}

ReplicaGroups ReplicaGroups::of(const Op& collective) {
  return {collective.attributes.integer("group_size"), collective.attributes.integer("group_stride")};
}

const Ints& Shards::groupOf(std::int64_t replica) const {
  return *std::ranges::find_if(groups, [&](const Ints& group) { return std::ranges::count(group, replica) > 0; });
}

std::vector<GraphId> calleesFirst(const Program& program, const std::vector<GraphId>& roots) {
  std::vector<Visit> visits(program.graphs.size(), Visit::NotYet);
  std::vector<GraphId> order;
  for (const GraphId root : roots) visitCallees(program, root, 0, visits, order);
  return order;
}

std::vector<GraphId> calleesFirst(const Program& program) {
  std::vector<GraphId> roots;
  for (const auto& [name, graph] : program.entries) roots.push_back(graph);
  return calleesFirst(program, roots);
}

std::vector<GraphId> graphsInUse(const Program& program) {
  if (!program.entries.empty()) return calleesFirst(program);
  std::vector<GraphId> all;
  for (const std::int64_t index : range(std::ssize(program.graphs))) all.push_back({index});
  return calleesFirst(program, all);
}

std::int64_t ipusPerReplica(const Program& program) {
  std::int64_t highest = 0;
  for (const GraphId id : calleesFirst(program)) {
    for (const Op& op : program[id].ops) highest = std::max(highest, op.context.place().ipu);
  }
  return highest + 1;
}

bool hasSideEffects(const Program& program, const Op& op) {
  const auto isVisible = [](const Op& one) {
    return (isEffect(one.kind) && one.kind != OpKind::VariableRead) || one.attributes.flag(effectsFlag);
  };
  if (op.graphs.empty()) return isVisible(op);
  return std::ranges::any_of(calleesFirst(program, op.graphs),
                             [&](GraphId id) { return std::ranges::any_of(program[id].ops, isVisible); });
}

std::string describe(const Origin& origin) {
  std::string text = origin.type.empty() ? "op" : origin.type;
  const char* const separator = origin.scope.empty() || origin.name.empty() ? "" : "/";
  if (!origin.scope.empty() || !origin.name.empty()) {
    text += fmt::format(" '{}{}{}'", origin.scope, separator, origin.name);
  }
  if (!origin.file.empty()) text += fmt::format(" ({}:{})", origin.file, origin.line);
  return text;
}

std::string describe(const Op& op) {
  Origin origin = op.context.origin;
  if (origin.type.empty()) origin.type = op.kind == OpKind::Composite ? op.composite : nameOf(op.kind);
  return describe(origin);
}

}  // namespace tilestep
