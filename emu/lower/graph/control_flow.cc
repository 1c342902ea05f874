// The part of GraphLowering that handles calls, loops and branches. Values cross into and out of them by assignment to
// buffers that stay the same from one trip or call to the next.

#include <algorithm>
#include <utility>

#include "emu/lower/graph/graph_lowering.h"

namespace tilestep::emu {
namespace {

std::vector<Assignment> pairUp(const std::vector<View>& targets, const std::vector<View>& sources) {
  std::vector<Assignment> assignments;
  for (std::size_t i = 0; i < targets.size(); ++i) assignments.push_back({targets[i], sources[i]});
  return assignments;
}

/// If a parameter is read only by one op, as a gather's data or as a factor of a product, its shape there.
std::optional<Shape> shapeAsTable(const Graph& graph, ValueId value) {
  const auto reads = [&](const Op& op) { return std::ranges::count(op.inputs, value) > 0; };
  if (std::ranges::count_if(graph.ops, reads) != 1 || std::ranges::count(graph.results, value) > 0) return {};
  const Op& reader = *std::ranges::find_if(graph.ops, reads);
  if (reader.kind == OpKind::Reshape) return shapeAsTable(graph, reader.outputs[0]);
  const bool isTable = reader.kind == OpKind::Gather
                           ? reader.inputs[1] != value
                           : reader.kind == OpKind::Dot && (reader.inputs[0] == value || reader.inputs[1] == value);
  return isTable ? std::optional(graph[value].type.shape) : std::nullopt;
}

}  // namespace

std::vector<View> GraphLowering::buffersFor(const Graph& graph, const std::vector<ValueId>& ids,
                                            const std::vector<View>& beside) {
  std::vector<View> buffers;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const ValueInfo& value = graph[ids[i]];
    buffers.push_back(emitter_.storage.addUnlaid(
        value.name.empty() ? fmt::format("{} (value {})", graph.name, i) : value.name, traces::BufferKind::Activation,
        emitter_.storage.placeOf(beside[i]), value.type.shape, bytesOf(value.type.dtype)));
  }
  return buffers;
}

std::vector<View> GraphLowering::lowerControlFlow(const Op& op) {
  const std::int64_t trips = op.attributes.integer("trips", 1);
  const bool isLoaded = whole_.loadedCode.contains(whole_.program[op.graphs[0]].name);
  const bool isInlined = op.kind == OpKind::Call ? whole_.analyses.at(op.graphs[0]).callSites == 1 && !isLoaded
                                                 : op.kind == OpKind::Loop && trips <= 1;
  if (isInlined) {
    std::vector<View> arguments = viewsOf(op.inputs);
    releaseDying(op.inputs);
    if (trips == 1) return lower(whole_, op.graphs[0], arguments, true);
    arguments.resize(op.outputs.size());
    return arguments;
  }

  // Code that may run many times, or not at all, cannot be what saves a variable's old value.
  for (const GraphId graph : op.graphs) {
    for (const VariableId variable : whole_.analyses.at(graph).written) preserveReadersOf(variable);
  }
  const std::vector<View> operands = viewsOf(op.inputs);
  if (op.kind == OpKind::Call) return lowerCall(op, operands);
  return op.kind == OpKind::Loop ? lowerLoop(op, operands) : lowerIf(op, operands);
}

std::vector<View> GraphLowering::lowerCall(const Op& op, const std::vector<View>& arguments) {
  const Graph& callee = whole_.program[op.graphs[0]];
  ProgramLowering::Routine& routine = whole_.routines[op.graphs[0]];
  if (!routine.body) {
    // The routine serves other callers too, so it must not see this one's values.
    std::vector<GraphLowering*> callers = std::exchange(whole_.stack, {});
    const StepId outer = emitter_.storage.routine;
    routine.body = emitter_.sequence(callee.name, [&](StepId body) {
      emitter_.storage.routine = body;
      routine.parameters = buffersFor(callee, callee.parameters, arguments);
      routine.results = lower(whole_, op.graphs[0], routine.parameters);
    });
    emitter_.storage.routine = outer;
    whole_.stack = std::move(callers);
    emitter_.beginOp(op);
  }

  // Arguments that the callee only hands back, or never reads, stay where they are.
  std::vector<Assignment> copiesIn, copiesOut;
  std::set<ValueId> read;
  for (const Op& inner : callee.ops) read.insert(inner.inputs.begin(), inner.inputs.end());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (read.contains(callee.parameters[i])) copiesIn.push_back({routine.parameters[i], arguments[i]});
  }
  std::vector<View> results = buffersFor(graph_, op.outputs, routine.results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const auto parameter = std::ranges::find(callee.parameters, callee.results[i]);
        parameter != callee.parameters.end()) {
      results[i] = arguments[parameter - callee.parameters.begin()];
    } else if (analysis_.lastUse[op.outputs[i].index] >= 0) {
      copiesOut.push_back({results[i], routine.results[i]});
    }
  }
  emitter_.assign(std::move(copiesIn), "arguments");
  const auto loaded = whole_.loadedCode.find(callee.name);
  const Call call{loaded == whole_.loadedCode.end() ? BufferId{} : loaded->second.first->buffer};
  emitter_.append({.action = call, .children = {routine.body}}, callee.name);
  emitter_.assign(std::move(copiesOut), "results");
  return results;
}

std::vector<View> GraphLowering::lowerLoop(const Op& op, std::vector<View> arguments) {
  const Graph& body = whole_.program[op.graphs[0]];
  const std::vector<ValueId> carriedIds(body.parameters.begin(), body.parameters.begin() + std::ssize(op.outputs));
  std::vector<View> carried = buffersFor(body, carriedIds, arguments);
  // A variable that goes round the loop and is then written back does so in its own buffer.
  const std::set<BufferId> outerInPlace = whole_.carriedInPlace;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    const auto variable = whole_.variableOfBuffer.find(arguments[i]->buffer);
    if (variable == whole_.variableOfBuffer.end() || arguments[i] != whole_.variables[variable->second] ||
        std::ranges::count(op.inputs, op.inputs[i]) > 1) {
      continue;
    }
    releaseDying({op.inputs[i]});
    const bool isAlone = std::ranges::none_of(arguments, [&](const View& other) {
      return &other != &arguments[i] && std::ranges::count(buffersOf(other), variable->first) > 0;
    });
    if (!isAlone || !isExpendable(arguments[i]) ||
        whole_.analyses.at(op.graphs[0]).accesses.contains(variable->second)) {
      continue;
    }
    carried[i] = arguments[i];
    whole_.carriedInPlace.insert(variable->first);
  }
  emitter_.assign(pairUp(carried, arguments), "first values");
  std::ranges::copy(carried, arguments.begin());

  // A computed sequence that each trip takes an item of, or weights that each multiplies by, are rearranged once, and
  // not on every trip.
  for (std::size_t i = carried.size(); i < arguments.size(); ++i) {
    const std::optional<Shape> shape = shapeAsTable(body, body.parameters[i]);
    const View sequence = emitter_.storage.current(arguments[i]), whole = underRearrangements(sequence);
    const bool isScattered = shape && whole->kind == ViewNode::Kind::Blocks &&
                             !emitter_.device[whole->buffer].isAlwaysLive() &&
                             reshape(sequence, *shape)->kind != ViewNode::Kind::Blocks;
    if (!isScattered) continue;
    arguments[i] = buffersFor(body, {body.parameters[i]}, {sequence})[0];
    emitter_.assign({{arguments[i], sequence}}, "fixed values");
  }

  // The fixed operands are still held by this graph, so the body cannot overwrite them.
  const StepId steps = emitter_.sequence(body.name, [&](StepId) {
    const std::vector<View> next = lower(whole_, op.graphs[0], arguments);
    emitter_.beginOp(op);
    emitter_.assign(pairUp(carried, next), "next values");
  });
  whole_.carriedInPlace = outerInPlace;
  emitter_.append({.action = Repeat{op.attributes.integer("trips")}, .children = {steps}}, body.name);
  return carried;
}

std::vector<View> GraphLowering::lowerIf(const Op& op, const std::vector<View>& operands) {
  const View condition = emitter_.storage.settle(operands[0], emitter_.place());
  Step step{.action = Branch{emitter_.hostView(condition, DType::Bool, emitter_.place())}};
  std::vector<View> results;
  for (const GraphId arm : op.graphs) {
    step.children.push_back(emitter_.sequence(whole_.program[arm].name, [&](StepId) {
      const std::vector<View> values = lower(whole_, arm, {operands.begin() + 1, operands.end()});
      emitter_.beginOp(op);
      if (results.empty()) results = buffersFor(graph_, op.outputs, values);
      emitter_.assign(pairUp(results, values), "results");
    }));
  }
  // Every tile group must learn which way to go.
  for (const std::int64_t group : range(2 * emitter_.device.ipusPerReplica)) {
    if (emitter_.device.tilesOf(placeOfGroup(group).tileSet).count > 0) step.places.push_back(placeOfGroup(group));
  }
  emitter_.append(std::move(step), "branch");
  return results;
}

}  // namespace tilestep::emu
