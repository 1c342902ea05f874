#include "bindings/cpp/float_checks.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/base/error.h"
#include "ir/numerics/convert.h"

namespace tilestep {
namespace {

std::optional<double> firstNotFinite(const Tensor& value) {
  if (!isFloat(value.dtype())) return {};
  std::array<double, 256> elements;
  for (std::int64_t done = 0; done < value.elements(); done += std::ssize(elements)) {
    const std::span part = std::span(elements).first(std::min(value.elements() - done, std::ssize(elements)));
    convertElements(value.dtype(), value.data() + done * bytesOf(value.dtype()), DType::Float64, part.data(),
                    std::ssize(part));
    const auto found = std::ranges::find_if(part, [](double x) { return !std::isfinite(x); });
    if (found != part.end()) return *found;
  }
  return {};
}

/// A gradient or an update is several primitives, which may work out a quotient by 0 and then not select it.
/// So only the values that leave one count.
std::set<ValueId> innerValues(const Graph& graph, const passes::Dataflow& flow) {
  std::set<ValueId> inner, outer(graph.results.begin(), graph.results.end());
  for (const Op& op : graph.ops) {
    for (const ValueId id : passes::operandsOf(op)) {
      const Op* const maker = flow.producerOf(id);
      const bool goesOn = maker != nullptr && maker->kind != OpKind::Composite && isElementwise(op.kind) &&
                          maker->context.origin == op.context.origin && maker->context.phase == op.context.phase;
      (goesOn ? inner : outer).insert(id);
    }
  }
  std::erase_if(inner, [&](ValueId id) { return outer.contains(id); });
  return inner;
}

}  // namespace

FloatChecks::FloatChecks(const Program& reference, Engine& engine) : reference_(reference), engine_(engine) {
  for (const GraphId id : calleesFirst(reference)) {
    const Graph& graph = reference[id];
    const std::set<ValueId> inner = innerValues(graph, flows_.try_emplace(id, graph).first->second);
    for (const Op& op : graph.ops) {
      for (const GraphId callee : op.graphs) callers_.emplace(callee, std::pair(id, &op));
      for (const ValueId output : op.outputs) {
        if (graph[output].probe && !inner.contains(output)) sites_.try_emplace(graph[output].probe, id, output);
      }
    }
  }
}

RunHooks FloatChecks::watching(const RunHooks& hooks) {
  RunHooks watched = hooks;
  watched.load = [this, &hooks](StreamId stream, std::int64_t replica) {
    Tensor item = hooks.load(stream, replica);
    taintedStreams_[stream] |= firstNotFinite(item).has_value();
    return item;
  };
  watched.observe = [this, &hooks](ProbeId probe, std::int64_t replica, const Tensor& value) {
    see(probe, replica, value);
    if (hooks.observe) hooks.observe(probe, replica, value);
  };
  return watched;
}

void FloatChecks::see(ProbeId probe, std::int64_t replica, const Tensor& value) {
  const auto found = sites_.find(probe);
  if (found == sites_.end()) return;
  const Site site = found->second;
  const std::optional<double> fault = firstNotFinite(value);
  if (tainted_[{site, replica}] |= fault.has_value(); !fault) return;
  const Op& op = *producerOf(site);
  searched_.clear();
  if (hasTaintedOperand(site.first, op, replica)) return;
  throw Error("floating-point check: {}{} made {} in {}{}, from finite operands", describe(op.context.origin),
              op.context.phase == Phase::Forward ? "" : fmt::format(", in its {} phase,", nameOf(op.context.phase)),
              std::isnan(*fault) ? "a NaN" : "an infinity", value.type(),
              reference_.replicas > 1 ? fmt::format(" on replica {}", replica) : "");
}

bool FloatChecks::hasTaintedOperand(GraphId graph, const Op& op, std::int64_t replica) {
  // A composite may hold an operand, such as the value to pad with, as an attribute.
  for (const auto& [name, attribute] : op.attributes.entries()) {
    const auto* const tensor = std::get_if<Tensor>(&attribute);
    const auto* const number = std::get_if<double>(&attribute);
    if ((tensor != nullptr && firstNotFinite(*tensor)) || (number != nullptr && !std::isfinite(*number))) return true;
  }
  for (const GraphId callee : op.graphs) {
    for (const ValueId result : reference_[callee].results) {
      if (isTainted({callee, result}, replica)) return true;
    }
  }
  const bool crossesReplicas = isCollective(op.kind) || op.composite.find("Replicated") != std::string::npos;
  for (const std::int64_t holder : crossesReplicas ? range(reference_.replicas) : Ints{replica}) {
    for (const ValueId operand : passes::operandsOf(op)) {
      if (isTainted({graph, operand}, holder)) return true;
    }
  }
  return false;
}

bool FloatChecks::isTainted(Site site, std::int64_t replica) {
  if (const auto known = tainted_.find({site, replica}); known != tainted_.end()) return known->second;
  if (!isFloat(reference_[site.first][site.second].type.dtype)) return false;
  if (!searched_.emplace(site, replica).second) return false;
  const Op* const op = producerOf(site);
  bool result = false;
  if (op == nullptr) {
    const auto [first, end] = callers_.equal_range(site.first);
    result = std::any_of(first, end, [&](const auto& call) {
      return hasTaintedOperand(call.second.first, *call.second.second, replica);
    });
  } else if (op->kind == OpKind::HostLoad) {
    result = taintedStreams_[op->stream()];
  } else if (op->kind == OpKind::VariableRead) {
    result = firstNotFinite(engine_.read(op->variable(), replica)).has_value();
  } else if (op->kind == OpKind::RemoteLoad) {
    result = std::ranges::any_of(range(reference_[op->remoteBuffer()].entries), [&](std::int64_t row) {
      return firstNotFinite(engine_.read(op->remoteBuffer(), replica, row)).has_value();
    });
  } else {
    result = hasTaintedOperand(site.first, *op, replica);
  }
  if (result) tainted_[{site, replica}] = true;
  return result;
}

}  // namespace tilestep
