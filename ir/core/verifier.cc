#include "ir/core/verifier.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/composite.h"
#include "ir/core/engine.h"

namespace tilestep {
namespace {

class GraphVerifier {
 public:
  GraphVerifier(const Program& program, const Graph& graph)
      : program_(program), graph_(graph), defined_(graph.values.size()) {}

  void run() {
    for (const ValueId id : graph_.parameters) define(id);
    for (const Op& op : graph_.ops) {
      try {
        check(op);
      } catch (const Error& error) {
        throw Error("{}: {}", describe(op), error.what());
      }
    }
    for (const ValueId id : graph_.results) use(id);
  }

 private:
  void check(const Op& op) {
    const bool isComposite = op.kind == OpKind::Composite;
    for (const ValueId id : op.inputs) {
      if (id || !isComposite) use(id);
    }
    for (const ValueId id : op.outputs) define(id);
    if (op.context.place().ipu < 0) throw Error("is on IPU {}", op.context.place().ipu);
    if (isComposite) {
      program_.definitionOf(op);  // Its types are checked when it is expanded.
    } else if (inferResultTypes(program_, op, graph_.typesOf(op.inputs)) != graph_.typesOf(op.outputs)) {
      throw Error("has results of other types than its operands give");
    }
  }

  bool exists(ValueId id) const { return id && id.index < std::ssize(defined_); }

  void define(ValueId id) {
    if (!exists(id) || defined_[id.index]) throw Error("%{} is not a fresh value", id.index);
    checkShape(graph_[id].type.shape);
    defined_[id.index] = true;
  }

  void use(ValueId id) const {
    if (!exists(id) || !defined_[id.index]) throw Error("%{} is used before it is defined", id.index);
  }

  const Program& program_;
  const Graph& graph_;
  std::vector<bool> defined_;
};

void checkShards(const Program& program, const TensorType& held, const Shards& shards) {
  checkShape(shards.whole);
  Ints members;
  for (const Ints& group : shards.groups) {
    if (group.size() != shards.groups[0].size()) throw Error("is sharded over groups of unequal sizes");
    members.insert(members.end(), group.begin(), group.end());
  }
  std::ranges::sort(members);
  if (members != range(program.replicas)) {
    throw Error("is sharded over groups that do not have each of the {} replicas once", program.replicas);
  }
  const std::int64_t parts = std::ssize(shards.groups[0]);
  const bool hasWholeRows =
      shards.rows > 0 && held.elements() % shards.rows == 0 && product(shards.whole) % shards.rows == 0;
  if (!hasWholeRows || held.elements() < ceilDiv(product(shards.whole), parts)) {
    throw Error("is {}, which is not one of {} shards of {}", held, parts, toString(shards.whole));
  }
}

void checkEntry(const Program& program, const TensorType& held, const Location& location) {
  if (location.buffer.index >= std::ssize(program.remoteBuffers)) {
    throw Error("is in the remote buffer {}, which the program does not have", location.buffer.index);
  }
  const RemoteBuffer& buffer = program[location.buffer];
  if (location.entry < 0 || location.entry >= buffer.entries) {
    throw Error("has no place: offset {} is out of range for the remote buffer '{}', which has {} entries",
                location.entry, buffer.name, buffer.entries);
  }
  const std::int64_t filled = entriesFilled(held, buffer);
  const bool spansEntries = filled > 1 && filled <= buffer.entries - location.entry &&
                            held.dtype == buffer.type.dtype && filled * buffer.type.bytes() == held.bytes();
  if (held != buffer.type && !spansEntries) {
    throw Error("is {}, but the remote buffer '{}' holds {}", held, buffer.name, buffer.type);
  }
}

void checkVariable(const Program& program, const Variable& variable) {
  const auto& [name, type, initial, location] = variable;
  checkShape(type.shape);
  if (initial.type() != variable.wholeType() && initial.type() != TensorType{type.dtype, {}}) {
    throw Error("is {}, but starts as {}", variable.wholeType(), initial.type());
  }
  if (location.shards) checkShards(program, type, *location.shards);
  if (location.buffer) checkEntry(program, type, location);
}

}  // namespace

void verify(const Program& program) {
  constexpr std::int64_t maxReplicas = 1 << 16;
  if (program.replicas < 1 || program.replicas > maxReplicas) {
    throw Error("a program needs from 1 to {} replicas, not {}", maxReplicas, program.replicas);
  }
  for (const Variable& variable : program.variables) {
    try {
      checkVariable(program, variable);
    } catch (const Error& error) {
      throw Error("the variable '{}' {}", variable.name, error.what());
    }
  }
  for (const Stream& stream : program.streams) checkShape(stream.type.shape);
  for (const RemoteBuffer& buffer : program.remoteBuffers) checkShape(buffer.type.shape);

  for (const GraphId id : graphsInUse(program)) {
    try {
      GraphVerifier(program, program[id]).run();
    } catch (const Error& error) {
      throw Error("in the graph '{}', {}", program[id].name, error.what());
    }
  }
  for (const auto& [name, id] : program.entries) {
    if (!program[id].parameters.empty() || !program[id].results.empty()) {
      throw Error("the entry point '{}' has parameters or results", name);
    }
  }
}

}  // namespace tilestep
