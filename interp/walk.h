#pragma once

// The order in which a program of primitives runs: control flow, and replicas that meet at collectives. What the values
// are, and what an op makes of them, is left to a Semantics.

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "ir/base/error.h"
#include "ir/base/interruption.h"
#include "ir/core/program.h"

namespace tilestep::interp {

/// An op, as one replica comes to it.
struct Visit {
  const Program& program;
  const Graph& graph;
  const Op& op;
  std::int64_t replica;
};

template <class Value>
class Semantics {
 public:
  virtual ~Semantics() = default;

  /// The results of an op that calls no graph. A collective has an operand and a result for each member of its group.
  virtual std::vector<Value> perform(const Visit& at, std::vector<Value> operands) = 0;
  virtual bool isTrue(const Value& condition) const = 0;
  /// Sees the results of every op, and may change them.
  virtual void review(const Visit& at, std::vector<Value>& results) = 0;
  /// Unless it is, the replica stops before the op gives its results, until it is advanced again.
  virtual bool isReady(const Visit& /*at*/) const { return true; }
};

/// One run of a graph on some replicas.
template <class Value>
class Walk {
 public:
  Walk(const Program& program, Semantics<Value>& semantics, GraphId graph, std::int64_t replicas,
       const std::vector<Value>& arguments = {})
      : program_(program), semantics_(semantics), replicas_(replicas) {
    for (Replica& replica : replicas_) enter(replica, graph, arguments);
  }

  /// Optional. Called often, with the share of the run that is done.
  std::function<void(double)> progress;

  /// Runs a replica as far as it can go, and those that waited for it.
  void advance(std::int64_t replica) {
    for (Ints pending{replica}; !pending.empty();) {
      const std::int64_t index = pending.back();
      pending.pop_back();
      if (runToCollective(index)) tryCollective(index, pending);
    }
  }

  /// Runs all replicas to their ends. Throws if they wait for one another.
  void complete() {
    for (const std::int64_t replica : range(std::ssize(replicas_))) advance(replica);
    if (firstUnfinished()) throw Error("{}", describeDeadlock());
  }

  /// Where the first replica that has not finished stands.
  std::optional<Visit> firstUnfinished() const {
    for (const std::int64_t replica : range(std::ssize(replicas_))) {
      const std::vector<Frame>& frames = replicas_[replica].frames;
      if (!frames.empty()) return frames.at(frames.size() - (frames.back().hasEnded() ? 2 : 1)).visit(replica);
    }
    return std::nullopt;
  }

  const std::vector<Value>& results(std::int64_t replica) const { return replicas_[replica].results; }

 private:
  struct Frame {
    const Program* program;
    const Graph* graph;
    std::vector<Value> values;
    std::vector<std::size_t> lastUse;  ///< By value: the op after which its memory is given back.
    std::size_t next = 0;
    std::int64_t trips = 1;
    std::int64_t trip = 0;
    std::vector<Value> arguments;  ///< Of the current trip.

    bool hasEnded() const { return next == graph->ops.size(); }
    const Op& op() const { return graph->ops[next]; }
    Visit visit(std::int64_t replica) const { return {*program, *graph, op(), replica}; }

    std::vector<Value> get(const std::vector<ValueId>& ids) const {
      std::vector<Value> found;
      found.reserve(ids.size());
      for (const ValueId id : ids) found.push_back(values[id.index]);
      return found;
    }

    void start() {
      next = 0;
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        const bool isFixed = i >= graph->results.size();
        values[graph->parameters[i].index] = isFixed ? arguments[i] : std::move(arguments[i]);
      }
    }

    /// Lets go of the operands that no later op reads.
    void release() {
      for (const ValueId id : op().inputs) {
        if (lastUse[id.index] == next) values[id.index] = {};
      }
    }
  };

  struct Replica {
    std::vector<Frame> frames;
    const Op* collective = nullptr;  ///< At which it waits for the others.
    std::vector<Value> results;
  };

  /// Whether that is where the replica stopped.
  bool runToCollective(std::int64_t index) {
    Replica& replica = replicas_[index];
    // Without a hook, as when constants are folded, whoever could interrupt the caller still can.
    std::optional<Interruptible> withinOps;
    if (progress) withinOps.emplace([&] { progress(shareDone(replica)); });
    while (!replica.frames.empty()) {
      if (progress) progress(shareDone(replica));
      Frame& frame = replica.frames.back();
      if (frame.hasEnded()) {
        if (!leave(index)) return false;
        continue;
      }
      const Op& op = frame.op();
      if (isControlFlow(op.kind) && op.attributes.integer("trips", 1) > 0) {
        descend(replica, op, frame.get(op.inputs));
      } else if (!semantics_.isReady(frame.visit(index))) {
        return false;
      } else if (isCollective(op.kind)) {
        replica.collective = &op;
        return true;
      } else {
        std::vector<Value> operands = frame.get(op.inputs);
        frame.release();
        if (op.kind != OpKind::Loop) operands = semantics_.perform(frame.visit(index), std::move(operands));
        finish(index, std::move(operands));
      }
    }
    return false;
  }

  /// Completes the collective that a replica waits at, if its whole group waits there too.
  void tryCollective(std::int64_t index, Ints& released) {
    const Op* const op = replicas_[index].collective;
    const Ints members = groupOf(index);
    const auto isThere = [&](std::int64_t member) { return replicas_[member].collective == op; };
    if (!std::ranges::all_of(members, isThere)) return;
    std::vector<Value> brought;
    for (const std::int64_t member : members) brought.push_back(replicas_[member].frames.back().get(op->inputs)[0]);
    const std::vector<Value> results = semantics_.perform(replicas_[index].frames.back().visit(index), brought);
    for (std::size_t rank = 0; rank < members.size(); ++rank) {
      replicas_[members[rank]].collective = nullptr;
      finish(members[rank], {results[rank]});
    }
    released.insert(released.end(), members.rbegin(), members.rend());
  }

  Ints groupOf(std::int64_t index) const {
    const ReplicaGroups groups = ReplicaGroups::of(*replicas_[index].collective);
    Ints members = range(groups.size);
    for (std::int64_t& rank : members) rank = groups.member(index, rank);
    return members;
  }

  void descend(Replica& replica, const Op& op, std::vector<Value> operands) {
    if (op.kind == OpKind::If) {
      enter(replica, op.graphs[semantics_.isTrue(operands[0]) ? 0 : 1], {operands.begin() + 1, operands.end()});
    } else {
      enter(replica, op.graphs[0], std::move(operands), op.attributes.integer("trips", 1));
    }
  }

  void enter(Replica& replica, GraphId graph, std::vector<Value> arguments, std::int64_t trips = 1) {
    const Graph& body = program_[graph];
    std::vector<std::size_t> lastUse(body.values.size());
    for (std::size_t i = 0; i < body.ops.size(); ++i) {
      for (const ValueId id : body.ops[i].inputs) lastUse[id.index] = i;
    }
    for (const ValueId id : body.results) lastUse[id.index] = body.ops.size();
    replica.frames.push_back({.program = &program_,
                              .graph = &body,
                              .values = std::vector<Value>(body.values.size()),
                              .lastUse = std::move(lastUse),
                              .trips = trips,
                              .arguments = std::move(arguments)});
    replica.frames.back().start();
  }

  /// Ends a trip through the innermost graph. False if the op that called it is not ready for its results.
  bool leave(std::int64_t index) {
    std::vector<Frame>& frames = replicas_[index].frames;
    Frame& frame = frames.back();
    std::vector<Value> results = frame.get(frame.graph->results);
    if (frame.trip + 1 < frame.trips) {
      ++frame.trip;
      for (const ValueId id : frame.graph->results) frame.values[id.index] = {};
      std::ranges::move(results, frame.arguments.begin());
      frame.start();
      return true;
    }
    if (frames.size() > 1 && !semantics_.isReady(frames[frames.size() - 2].visit(index))) return false;
    frames.pop_back();
    if (frames.empty()) {
      replicas_[index].results = std::move(results);
    } else {
      finish(index, std::move(results));
    }
    return true;
  }

  /// Gives the current op its results and moves on.
  void finish(std::int64_t index, std::vector<Value> results) {
    Frame& frame = replicas_[index].frames.back();
    const Op& op = frame.op();
    semantics_.review(frame.visit(index), results);
    for (std::size_t i = 0; i < op.outputs.size(); ++i) frame.values[op.outputs[i].index] = std::move(results[i]);
    frame.release();
    ++frame.next;
  }

  static double shareDone(const Replica& replica) {
    double share = 0;
    for (auto frame = replica.frames.rbegin(); frame != replica.frames.rend(); ++frame) {
      const double ofTrip =
          (static_cast<double>(frame->next) + share) / std::max(1.0, static_cast<double>(frame->graph->ops.size()));
      share = (static_cast<double>(frame->trip) + ofTrip) / static_cast<double>(frame->trips);
    }
    return share;
  }

  std::string describeDeadlock() const {
    std::string text = "deadlock between replicas:";
    for (const std::int64_t index : range(std::ssize(replicas_))) {
      const Op* const op = replicas_[index].collective;
      if (op == nullptr) continue;
      text += fmt::format("\n  replica {} waits at {} for", index, describe(*op));
      for (const std::int64_t member : groupOf(index)) {
        if (replicas_[member].collective == op) continue;
        text += fmt::format(" replica {}{}", member, replicas_[member].frames.empty() ? " (finished)" : "");
      }
    }
    return text;
  }

  const Program& program_;
  Semantics<Value>& semantics_;
  std::vector<Replica> replicas_;
};

}  // namespace tilestep::interp
