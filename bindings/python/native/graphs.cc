// A read-only view of a Program's ops, for the listings that Python writes.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

/// An op with its operands and results looked up. An omitted operand is unset.
struct ListedOp {
  Op op;
  std::vector<std::optional<ValueInfo>> inputs;
  std::vector<std::optional<ValueInfo>> outputs;
};

/// A value that users never saw is named by its index, as in "%3".
std::vector<std::optional<ValueInfo>> lookUp(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::optional<ValueInfo>> values(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (!ids[i]) continue;
    values[i] = graph[ids[i]];
    if (values[i]->name.empty()) values[i]->name = "%" + std::to_string(ids[i].index);
  }
  return values;
}

std::vector<ListedOp> listOps(const Program& program, GraphId id) {
  const Graph& graph = program[id];
  std::vector<ListedOp> ops;
  for (const Op& op : graph.ops) ops.push_back({op, lookUp(graph, op.inputs), lookUp(graph, op.outputs)});
  return ops;
}

}  // namespace

void bindGraphs(nb::module_& module) {
  nb::class_<ValueInfo>(module, "ListedValue").def_ro("name", &ValueInfo::name).def_ro("type", &ValueInfo::type);
  nb::class_<ListedOp>(module, "ListedOp")
      .def_ro("inputs", &ListedOp::inputs)
      .def_ro("outputs", &ListedOp::outputs)
      .def_prop_ro("kind", [](const ListedOp& listed) { return nameOf(listed.op.kind); })
      .def_prop_ro("composite", [](const ListedOp& listed) { return listed.op.composite; })
      .def_prop_ro("version", [](const ListedOp& listed) { return listed.op.version; })
      .def_prop_ro("attributes", [](const ListedOp& listed) { return listed.op.attributes; })
      .def_prop_ro("graphs", [](const ListedOp& listed) { return listed.op.graphs; })
      .def_prop_ro("ipu", [](const ListedOp& listed) { return listed.op.context.ipu; })
      .def_prop_ro("stage", [](const ListedOp& listed) { return listed.op.context.stage; })
      .def_prop_ro("phase", [](const ListedOp& listed) { return nameOf(listed.op.context.phase); })
      .def_prop_ro("origin_name", [](const ListedOp& listed) { return listed.op.context.origin.name; })
      .def_prop_ro("origin_scope", [](const ListedOp& listed) { return listed.op.context.origin.scope; });
  module.def("list_ops", listOps, "program"_a, "graph"_a);
  module.def(
      "graph_name", [](const Program& program, GraphId graph) { return program[graph].name; }, "program"_a, "graph"_a);
}

}  // namespace tilestep::python
