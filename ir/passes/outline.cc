#include "ir/passes/outline.h"

#include <set>
#include <span>

#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

void emitCall(Rebuild& rebuild, std::span<const Op> ops, const std::string& name) {
  const auto isInside = [&](const Op* op) { return op >= &ops.front() && op <= &ops.back(); };
  std::set<ValueId> used;
  std::vector<ValueId> results;
  for (const Op& op : ops) {
    for (const ValueId input : operandsOf(op)) {
      if (!isInside(rebuild.flow.producerOf(input))) used.insert(input);
    }
    for (const ValueId output : op.outputs) {
      const std::vector<const Op*>& consumers = rebuild.flow.consumersOf(output);
      if (!consumers.empty() && !isInside(consumers.back())) results.push_back(output);
    }
  }
  const std::vector<ValueId> arguments(used.begin(), used.end());

  Builder& builder = rebuild.builder;
  builder.context = contextBeside(ops.front().context, "Call", name);
  const GraphId callee =
      builder.subgraph(name, rebuild.old.typesOf(arguments), [&](Builder& inner, const Values& parameters) {
        ValueMap values(rebuild.old);
        values.bind(arguments, parameters);
        for (const Op& op : ops) values.bind(op.outputs, inner.clone(rebuild.old, op, values.of(op.inputs)));
        return values.of(results);
      });
  rebuild.values.bind(results, builder.call(callee, rebuild.values.of(arguments)));
}

}  // namespace

void outline(Program& program, GraphId graph, const std::vector<std::string>& callees) {
  Rebuild rebuild(program, graph);
  const std::span<const Op> ops = rebuild.old.ops;
  for (std::size_t begin = 0, end = 1; begin < ops.size(); begin = end++) {
    if (callees[begin].empty()) {
      rebuild.keep(ops[begin]);
      continue;
    }
    while (end < ops.size() && callees[end] == callees[begin]) ++end;
    emitCall(rebuild, ops.subspan(begin, end - begin), callees[begin]);
  }
}

}  // namespace tilestep::passes
