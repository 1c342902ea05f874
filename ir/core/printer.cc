#include "ir/core/printer.h"

#include <fmt/format.h>

namespace tilestep {
namespace {

std::string useOf(ValueId id) { return id ? fmt::format("%{}", id.index) : "_"; }

std::string uses(const std::vector<ValueId>& ids) {
  std::vector<std::string> texts;
  for (const ValueId id : ids) texts.push_back(useOf(id));
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string definitions(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> texts;
  for (const ValueId id : ids) {
    const ValueInfo& value = graph[id];
    texts.push_back(fmt::format("{}{}: {}", useOf(id), value.name.empty() ? "" : " '" + value.name + "'", value.type));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string graphName(const Program& program, GraphId id) {
  return fmt::format("@{} '{}'", id.index, program[id].name);
}

std::string comment(const OpContext& context) {
  std::vector<std::string> notes;
  if (context.ipu) notes.push_back(fmt::format("IPU {}", *context.ipu));
  if (context.tileSet == TileSet::Io) notes.emplace_back("IO tiles");
  if (context.stage) notes.push_back(fmt::format("stage {}", *context.stage));
  if (context.phase != Phase::Forward) notes.emplace_back(nameOf(context.phase));
  const Attributes annotations = context.annotations.named();
  for (const auto& [name, value] : annotations.entries()) notes.push_back(fmt::format("{}={}", name, toString(value)));
  if (context.origin != Origin{}) notes.push_back(describe(context.origin));
  return notes.empty() ? "" : fmt::format("  // {}", fmt::join(notes, ", "));
}

std::string textOf(const Location& location) {
  std::string text;
  if (location.shards) {
    text += fmt::format(", a shard of {} over", toString(location.shards->whole));
    for (const Ints& group : location.shards->groups) text += " " + toString(group);
  }
  if (location.buffer) text += fmt::format(", in entry {} of buffer {}", location.entry, location.buffer.index);
  return text;
}

std::string lineOf(const Program& program, const Graph& graph, const Op& op) {
  std::string text = op.outputs.empty() ? "  " : fmt::format("  {} = ", definitions(graph, op.outputs));
  text += op.kind == OpKind::Composite ? fmt::format("{}-{}", op.composite, op.version) : std::string(nameOf(op.kind));
  text += fmt::format("({})", uses(op.inputs));
  for (const auto& [name, value] : op.attributes.entries()) {
    const bool repeatsResultType = op.kind != OpKind::Composite && (name == "shape" || name == "dtype");
    if (!repeatsResultType) text += fmt::format(" {}={}", name, toString(value));
  }
  for (const GraphId callee : op.graphs) text += " " + graphName(program, callee);
  return text + comment(op.context) + "\n";
}

}  // namespace

std::string toText(const Program& program, GraphId graph) {
  const Graph& body = program[graph];
  std::string text = fmt::format("graph {}({}) {{\n", graphName(program, graph), definitions(body, body.parameters));
  for (const Op& op : body.ops) text += lineOf(program, body, op);
  if (!body.results.empty()) text += fmt::format("  return {}\n", uses(body.results));
  return text + "}\n";
}

std::string toText(const Program& program) {
  std::string text = program.replicas > 1 ? fmt::format("replicas {}\n", program.replicas) : "";
  for (int index = 0; const Variable& variable : program.variables) {
    text += fmt::format("variable {} '{}': {}{}\n", index++, variable.name, variable.type, textOf(variable.location));
  }
  for (int index = 0; const Stream& stream : program.streams) {
    const char* const way = stream.direction == Direction::ToDevice ? "from" : "to";
    text += fmt::format("stream {} '{}': {} {} the host\n", index++, stream.name, stream.type, way);
  }
  for (int index = 0; const RemoteBuffer& buffer : program.remoteBuffers) {
    text += fmt::format("buffer {} '{}': {} x {}\n", index++, buffer.name, buffer.entries, buffer.type);
  }
  for (const auto& [name, id] : program.entries) text += fmt::format("entry {}: @{}\n", name, id.index);
  for (const GraphId id : graphsInUse(program)) text += "\n" + toText(program, id);
  return text;
}

}  // namespace tilestep
