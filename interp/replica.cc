#include "interp/replica.h"

#include <algorithm>

#include "interp/kernels.h"
#include "ir/core/error.h"
#include "ir/core/interruption.h"

namespace tilestep::interp {

std::vector<Tensor> Replica::Frame::get(const std::vector<ValueId>& ids) const {
  std::vector<Tensor> tensors;
  tensors.reserve(ids.size());
  for (const ValueId id : ids) tensors.push_back(values[id.index]);
  return tensors;
}

void Replica::Frame::start() {
  next = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) values[graph->parameters[i].index] = arguments[i];
}

Replica::Replica(World world, GraphId graph, const std::vector<Tensor>& arguments) : world_(world) {
  enter(graph, arguments);
}

const Op* Replica::advance() {
  // Without a hook, as when constants are folded, whoever could interrupt the caller still can.
  std::optional<Interruptible> withinOps;
  if (world_.hooks.progress) withinOps.emplace([&] { world_.hooks.progress(shareDone()); });
  while (!frames_.empty()) {
    if (world_.hooks.progress) world_.hooks.progress(shareDone());
    const Frame& frame = frames_.back();
    if (frame.next == frame.graph->ops.size()) {
      leave();
    } else if (isCollective(frame.op().kind)) {
      return &frame.op();
    } else {
      execute(frame.op());
    }
  }
  return nullptr;
}

const Tensor& Replica::contribution() const { return frames_.back().values[frames_.back().op().inputs[0].index]; }

void Replica::resume(const Tensor& result) { finish({result}); }

void Replica::enter(GraphId graph, std::vector<Tensor> arguments, std::int64_t trips) {
  const Graph& body = world_.program[graph];
  std::vector<std::size_t> lastUse(body.values.size());
  for (std::size_t i = 0; i < body.ops.size(); ++i) {
    for (const ValueId id : body.ops[i].inputs) lastUse[id.index] = i;
  }
  for (const ValueId id : body.results) lastUse[id.index] = body.ops.size();
  frames_.push_back({.graph = &body,
                     .values = std::vector<Tensor>(body.values.size()),
                     .lastUse = std::move(lastUse),
                     .trips = trips,
                     .arguments = std::move(arguments)});
  frames_.back().start();
}

void Replica::leave() {
  Frame& frame = frames_.back();
  const std::vector<Tensor> results = frame.get(frame.graph->results);
  if (++frame.trip < frame.trips) {
    std::ranges::copy(results, frame.arguments.begin());
    frame.start();
    return;
  }
  frames_.pop_back();
  if (frames_.empty()) {
    results_ = results;
  } else {
    finish(results);
  }
}

void Replica::execute(const Op& op) {
  std::vector<Tensor> operands = frames_.back().get(op.inputs);
  if (op.kind == OpKind::If) {
    const bool taken = operands[0].item() != 0;
    enter(op.graphs[taken ? 0 : 1], {operands.begin() + 1, operands.end()});
  } else if (op.kind == OpKind::Call) {
    enter(op.graphs[0], std::move(operands));
  } else if (op.kind != OpKind::Loop) {
    finish(perform(op, operands));
  } else if (const std::int64_t trips = op.attributes.integer("trips"); trips > 0) {
    enter(op.graphs[0], std::move(operands), trips);
  } else {
    finish(operands);
  }
}

std::vector<Tensor> Replica::perform(const Op& op, const std::vector<Tensor>& operands) {
  switch (op.kind) {
    case OpKind::ReplicaIndex:
      return {Tensor::fromInts({DType::Int32, {}}, {world_.index})};
    case OpKind::VariableRead: {
      Tensor& value = world_.variables[op.variable().index];
      value = value.broadcastTo(world_.program[op.variable()].type.shape);
      return {value};
    }
    case OpKind::VariableWrite:
      world_.variables[op.variable().index] = operands[0];
      return {};
    case OpKind::HostLoad: {
      const Stream& stream = world_.program[op.stream()];
      const Tensor item = world_.hooks.load(op.stream(), world_.index);
      checkHostValue(stream.name, stream.type, item);
      return {item};
    }
    case OpKind::HostStore:
      world_.hooks.store(op.stream(), world_.index, operands[0]);
      return {};
    case OpKind::RemoteLoad:
      return {world_.remote.read(op.remoteBuffer(), world_.index, operands[0].toInts()[0])};
    case OpKind::RemoteStore:
      world_.remote.write(op.remoteBuffer(), world_.index, operands[0].toInts()[0], operands[1]);
      return {};
    case OpKind::Print:
      printValue(world_.hooks, op.attributes.text("title", ""), operands[0]);
      return {};
    default:
      try {
        return compute(op, operands, (*frames_.back().graph)[op.outputs[0]].type);
      } catch (const Error& error) {
        throw Error("{}: {}", describe(op), error.what());
      }
  }
}

void Replica::finish(const std::vector<Tensor>& results) {
  Frame& frame = frames_.back();
  const Op& op = frame.op();
  for (std::size_t i = 0; i < op.outputs.size(); ++i) {
    frame.values[op.outputs[i].index] = results[i];
    const std::string& name = (*frame.graph)[op.outputs[i]].name;
    if (world_.hooks.observe && !name.empty()) world_.hooks.observe(name, op.context.origin, world_.index, results[i]);
  }
  for (const ValueId id : op.inputs) {
    if (frame.lastUse[id.index] == frame.next) frame.values[id.index] = {};
  }
  ++frame.next;
}

double Replica::shareDone() const {
  double share = 0;
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    const double ofTrip =
        (static_cast<double>(frame->next) + share) / std::max(1.0, static_cast<double>(frame->graph->ops.size()));
    share = (static_cast<double>(frame->trip) + ofTrip) / static_cast<double>(frame->trips);
  }
  return share;
}

}  // namespace tilestep::interp
