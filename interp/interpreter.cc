#include "interp/interpreter.h"

#include <algorithm>

#include "interp/kernels.h"
#include "interp/replica.h"
#include "ir/core/error.h"
#include "ir/core/rewrite.h"

namespace tilestep::interp {
namespace {

/// What each member of a group gets from a collective, given what each brought.
std::vector<Tensor> collect(const Op& op, std::vector<Tensor> brought) {
  const Shape shape = brought[0].shape();
  const std::int64_t members = std::ssize(brought), width = brought[0].elements();
  for (Tensor& part : brought) part = part.reshaped({1, width});
  Tensor all = concat(brought, 0, {members, width});
  if (op.kind != OpKind::AllGather) {
    all = (op.attributes.flag("mean") ? meanOfRows(all) : reduce(op.combiner(), all, {0})).reshaped(shape);
  }

  std::vector<Tensor> results(members, all);
  if (op.kind == OpKind::ReduceScatter) {
    for (const std::int64_t rank : range(members)) {
      results[rank] = slice(all, {rank, 0}, {1, shape[1]}, {1, 1}).reshaped({shape[1]});
    }
  }
  return results;
}

/// Completes the collective that `replica` waits at, if its whole group waits there too.
bool tryCollective(std::int64_t replica, std::vector<Replica>& replicas, std::vector<const Op*>& waiting) {
  const Op* const op = waiting[replica];
  const ReplicaGroups groups = ReplicaGroups::of(*op);
  std::vector<Tensor> brought;
  for (const std::int64_t rank : range(groups.size)) {
    const std::int64_t member = groups.member(replica, rank);
    if (waiting[member] != op) return false;
    brought.push_back(replicas[member].contribution());
  }
  const std::vector<Tensor> results = collect(*op, brought);
  for (const std::int64_t rank : range(groups.size)) {
    const std::int64_t member = groups.member(replica, rank);
    replicas[member].resume(results[rank]);
    waiting[member] = replicas[member].advance();
  }
  return true;
}

std::string describeDeadlock(const std::vector<const Op*>& waiting) {
  std::string text = "deadlock between replicas:";
  for (const std::int64_t replica : range(std::ssize(waiting))) {
    if (waiting[replica] == nullptr) continue;
    const ReplicaGroups groups = ReplicaGroups::of(*waiting[replica]);
    text += fmt::format("\n  replica {} waits at {} for", replica, describe(*waiting[replica]));
    for (const std::int64_t rank : range(groups.size)) {
      const std::int64_t member = groups.member(replica, rank);
      if (waiting[member] == waiting[replica]) continue;
      text += fmt::format(" replica {}{}", member, waiting[member] == nullptr ? " (finished)" : "");
    }
  }
  return text;
}

std::vector<Tensor> initialValues(const Program& program) {
  std::vector<Tensor> values;
  for (const Variable& variable : program.variables) values.push_back(variable.initial);
  return values;
}

class Interpreter final : public Engine {
 public:
  explicit Interpreter(Program program)
      : program_(std::move(program)),
        remote_(program_.remoteBuffers),
        variables_(program_.replicas, initialValues(program_)) {
    decompose(program_);
  }

  void run(const std::string& entry, const RunHooks& hooks) override {
    std::vector<Replica> replicas;
    std::vector<const Op*> waiting;
    for (const std::int64_t index : range(program_.replicas)) {
      replicas.emplace_back(Replica::World{program_, hooks, remote_, variables_[index], index}, program_.entry(entry),
                            std::vector<Tensor>{});
      waiting.push_back(replicas.back().advance());
    }
    while (std::ranges::count(waiting, nullptr) < program_.replicas) {
      bool moved = false;
      for (const std::int64_t index : range(program_.replicas)) {
        if (waiting[index] != nullptr && tryCollective(index, replicas, waiting)) moved = true;
      }
      if (!moved) throw Error("{}", describeDeadlock(waiting));
    }
  }

  Tensor read(VariableId variable, std::int64_t replica) override {
    return variables_.at(replica).at(variable.index).broadcastTo(program_[variable].type.shape);
  }

  void write(VariableId variable, std::int64_t replica, const Tensor& value) override {
    checkHostValue(program_[variable].name, program_[variable].type, value);
    variables_.at(replica)[variable.index] = value;
  }

  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override {
    return remote_.read(buffer, replica, entry);
  }

  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override {
    remote_.write(buffer, replica, entry, value);
  }

 private:
  Program program_;
  RemoteMemory remote_;
  std::vector<std::vector<Tensor>> variables_;  ///< By replica. A fill stays one element until it is read.
};

}  // namespace

std::unique_ptr<Engine> makeInterpreter(Program program) { return std::make_unique<Interpreter>(std::move(program)); }

std::vector<Tensor> evaluate(const Program& program, GraphId graph, const std::vector<Tensor>& arguments) {
  Program primitives = program;
  decompose(primitives, {graph});
  const Graph& body = primitives[graph];
  if (arguments.size() != body.parameters.size()) {
    throw Error("the graph '{}' takes {} arguments, not {}", body.name, body.parameters.size(), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    checkHostValue(body[body.parameters[i]].name, body[body.parameters[i]].type, arguments[i]);
  }

  const RunHooks hooks;
  RemoteMemory remote(program.remoteBuffers);
  std::vector<Tensor> variables = initialValues(program);
  Replica replica({primitives, hooks, remote, variables, 0}, graph, arguments);
  if (const Op* collective = replica.advance()) {
    throw Error("{} cannot be evaluated on one replica", describe(*collective));
  }
  return replica.results();
}

}  // namespace tilestep::interp
