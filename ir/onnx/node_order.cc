#include "ir/onnx/node_order.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/base/error.h"

namespace tilestep::onnx {
namespace {

using Names = std::vector<const std::string*>;

std::unordered_set<std::string_view> namesDefinedIn(const GraphProto& graph) {
  std::unordered_set<std::string_view> names;
  for (const ValueInfoProto& input : graph.input()) names.insert(input.name());
  for (const TensorProto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const SparseTensorProto& tensor : graph.sparse_initializer()) names.insert(tensor.values().name());
  for (const NodeProto& node : graph.node()) names.insert(node.output().begin(), node.output().end());
  return names;
}

/// A node that waits for the producers of what it reads.
struct Visit {
  int node;
  Names reads;
  std::size_t next = 0;
};

/// Each of `cycle` waits for the next, and the last for the first.
Error cycleError(const GraphProto& graph, std::span<const Visit> cycle) {
  constexpr std::size_t mostShown = 8;
  const auto awaited = [](const Visit& visit) { return *visit.reads[visit.next - 1]; };
  std::string chain;
  for (const Visit& visit : cycle.first(std::min(cycle.size(), mostShown))) {
    chain += fmt::format("{} '{}'", chain.empty() ? " needs" : ", which needs", awaited(visit));
  }
  return Error("the nodes of the graph '{}' form a cycle: '{}'{}{}", graph.name(), awaited(cycle.back()), chain,
               cycle.size() > mostShown ? ", and so on" : "");
}

}  // namespace

// Protobuf limits how deep graphs nest.
Names namesReadBy(const NodeProto& node) {
  Names names;
  for (const std::string& name : node.input()) names.push_back(&name);
  for (const AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const auto own = namesDefinedIn(attribute.g());
    const auto note = [&](const std::string* name) {
      if (!own.contains(*name)) names.push_back(name);
    };
    for (const NodeProto& inner : attribute.g().node()) std::ranges::for_each(namesReadBy(inner), note);
    for (const ValueInfoProto& output : attribute.g().output()) note(&output.name());
  }
  return names;
}

std::vector<const NodeProto*> inDependencyOrder(const GraphProto& graph,
                                                const std::function<bool(const std::string&)>& isBound) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) {
      if (!name.empty()) producers.try_emplace(name, index);
    }
  }

  enum class State : std::uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(graph.node_size(), State::Unseen);
  std::vector<const NodeProto*> order;
  // Depth first, with a stack of its own: a chain of nodes can be longer than the call stack allows.
  std::vector<Visit> path;
  const auto enter = [&](int index) {
    states[index] = State::Waiting;
    path.push_back({index, namesReadBy(graph.node(index))});
  };
  for (int turn = 0; turn < graph.node_size(); ++turn) {
    if (states[turn] == State::Unseen) enter(turn);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next == visit.reads.size()) {
        states[visit.node] = State::Placed;
        order.push_back(&graph.node(visit.node));
        path.pop_back();
        continue;
      }
      const std::string& name = *visit.reads[visit.next++];
      const auto producer = producers.find(name);
      if (producer == producers.end() || states[producer->second] == State::Placed || isBound(name)) continue;
      if (states[producer->second] == State::Waiting) {
        throw cycleError(graph, {std::ranges::find(path, producer->second, &Visit::node), path.end()});
      }
      enter(producer->second);
    }
  }
  return order;
}

}  // namespace tilestep::onnx
