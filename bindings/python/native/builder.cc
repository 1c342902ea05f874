// The Builder, as PopXL's front end uses it.

#include "ir/core/builder.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/values.h"
#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/aliasing/ambiguity.h"
#include "ir/passes/training/autodiff.h"

namespace tilestep::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Ids = std::vector<ValueId>;

/// For each parameter, whether a result depends on it.
std::vector<bool> usedParameters(const Builder& builder) {
  Program program = builder.program();
  removeDeadOps(program, builder.graphId());
  const Graph& graph = program[builder.graphId()];
  Ids used = graph.results;
  for (const Op& op : graph.ops) used.insert(used.end(), op.inputs.begin(), op.inputs.end());
  std::vector<bool> flags;
  for (const ValueId parameter : graph.parameters) flags.push_back(std::ranges::find(used, parameter) != used.end());
  return flags;
}

OptionalIds backpropagate(Builder& builder, const Builder& forward, const OptionalIds& arguments,
                          const OptionalIds& results, const OptionalIds& gradients, const std::vector<bool>& wanted) {
  return optionalIdsOf(passes::backpropagate(builder, forward.graph(), valuesOf(builder, arguments),
                                             valuesOf(builder, results), valuesOf(builder, gradients), wanted));
}

using Site = std::pair<std::int64_t, std::int64_t>;

/// For each action, `accesses` has its values and whether it writes them. The write comes first in the result.
std::optional<std::pair<Site, Site>> findAmbiguity(const Builder& builder,
                                                   const std::vector<std::vector<std::pair<ValueId, bool>>>& accesses,
                                                   const std::vector<Ints>& befores) {
  std::vector<passes::Action> actions(accesses.size());
  for (std::size_t i = 0; i < actions.size(); ++i) {
    for (const auto& [value, writes] : accesses[i]) actions[i].accesses.push_back({value, writes});
    actions[i].befores = befores.at(i);
  }
  const auto found = passes::findAmbiguity(builder.program(), builder.graphId(), actions, interp::evaluate);
  if (!found) return {};
  return {{{found->write.action, found->write.access}, {found->other.action, found->other.access}}};
}

void bindContext(nb::class_<Builder>& builder) {
  builder
      .def(
          "set_place",
          [](Builder& self, std::int64_t ipu, bool onIoTiles) {
            self.context.ipu = ipu;
            self.context.tileSet = onIoTiles ? TileSet::Io : TileSet::Compute;
          },
          "ipu"_a, "on_io_tiles"_a)
      .def(
          "set_origin",
          [](Builder& self, std::string type, std::string scope, std::string file, std::int64_t line,
             const std::string& phase, const Attributes& hints) {
            self.context.origin = {
                .type = std::move(type), .scope = std::move(scope), .file = std::move(file), .line = line};
            self.context.phase = phase == "backward" ? Phase::Backward
                                 : phase == "update" ? Phase::Update
                                                     : Phase::Forward;
            self.context.annotations = {};
            for (const auto& [name, value] : hints.entries()) {
              ensure(self.context.annotations.set(name, value), "PopXL gives only annotations that exist");
            }
          },
          "type"_a, "scope"_a, "file"_a, "line"_a, "phase"_a, "hints"_a);
}

void bindValues(nb::class_<Builder>& builder) {
  builder
      .def(
          "parameter",
          [](Builder& self, DType dtype, Shape shape, std::string name) {
            return self.parameter({dtype, std::move(shape)}, std::move(name)).id();
          },
          "dtype"_a, "shape"_a, "name"_a = "")
      .def(
          "set_results", [](Builder& self, const OptionalIds& results) { self.setResults(valuesOf(self, results)); },
          "results"_a)
      .def(
          "type_of",
          [](Builder& self, ValueId value) { return std::pair(self.value(value).dtype(), self.value(value).shape()); },
          "value"_a)
      .def(
          "set_name", [](Builder& self, ValueId value, std::string name) { self.value(value).named(std::move(name)); },
          "value"_a, "name"_a)
      .def("used_parameters", usedParameters)
      .def("find_ambiguity", findAmbiguity, "accesses"_a, "befores"_a);
}

void bindOps(nb::class_<Builder>& builder) {
  builder.def(
             "constant", [](Builder& self, Tensor value) { return self.constant(std::move(value)).id(); }, "value"_a)
      .def(
          "zeros", [](Builder& self, DType dtype, Shape shape) { return self.fill({dtype, std::move(shape)}, 0).id(); },
          "dtype"_a, "shape"_a)
      .def(
          "convert", [](Builder& self, ValueId value, DType dtype) { return convert(self.value(value), dtype).id(); },
          "value"_a, "dtype"_a)
      .def(
          "reshape",
          [](Builder& self, ValueId value, Shape shape) { return reshape(self.value(value), std::move(shape)).id(); },
          "value"_a, "shape"_a)
      .def(
          "primitive",
          [](Builder& self, const std::string& kind, const OptionalIds& inputs, Attributes attributes,
             std::vector<GraphId> graphs) {
            return idsOf(
                self.primitive(parseOpKind(kind), valuesOf(self, inputs), std::move(attributes), std::move(graphs)));
          },
          "kind"_a, "inputs"_a, "attributes"_a = nb::dict(), "graphs"_a = nb::list())
      .def(
          "composite",
          [](Builder& self, std::string name, std::int64_t version, const OptionalIds& inputs, Attributes attributes,
             std::int64_t outputs) {
            return idsOf(
                self.composite(std::move(name), version, valuesOf(self, inputs), std::move(attributes), outputs));
          },
          "name"_a, "version"_a, "inputs"_a, "attributes"_a, "outputs"_a)
      .def("backpropagate", backpropagate, "forward"_a, "arguments"_a, "results"_a, "gradients"_a, "wanted"_a);
}

}  // namespace

void bindBuilder(nb::module_& module) {
  nb::class_<Builder> builder(module, "Builder", "Adds a graph to a program, and appends ops to it.");
  builder
      .def(
          "__init__",
          [](Builder* self, Program& program, std::string name) {
            new (self) Builder(program, program.addGraph(std::move(name)));
          },
          "program"_a, "name"_a, nb::keep_alive<1, 2>())
      .def_prop_ro("graph", &Builder::graphId);
  bindContext(builder);
  bindValues(builder);
  bindOps(builder);
}

}  // namespace tilestep::python
