#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "ir/core/printer.h"
#include "ir/core/serialize.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

void bindDeclarations(nb::module_& module) {
  nb::enum_<TileSet>(module, "TileSet").value("Compute", TileSet::Compute).value("Io", TileSet::Io);
  nb::enum_<Direction>(module, "Direction").value("ToDevice", Direction::ToDevice).value("ToHost", Direction::ToHost);

  nb::class_<TensorType>(module, "TensorType")
      .def(nb::init<DType, Shape>(), "dtype"_a, "shape"_a)
      .def_prop_ro("dtype", [](const TensorType& type) { return type.dtype; })
      .def_ro("shape", &TensorType::shape)
      .def(
          "__eq__", [](const TensorType& lhs, const TensorType& rhs) { return lhs == rhs; }, nb::is_operator())
      .def("__repr__", [](const TensorType& type) { return toString(type); });

  nb::class_<Shards>(module, "Shards").def(nb::init<Shape, std::vector<Ints>>(), "whole"_a, "groups"_a);
  nb::class_<Location>(module, "Location")
      .def(nb::init<>())
      .def(nb::init<RemoteBufferId, std::int64_t, std::optional<Shards>>(), "buffer"_a, "entry"_a, "shards"_a.none());

  nb::class_<Variable>(module, "Variable")
      .def(nb::init<std::string, TensorType, Tensor, Location>(), "name"_a, "type"_a, "initial"_a,
           "location"_a = Location{})
      .def_ro("name", &Variable::name)
      .def_ro("type", &Variable::type)
      .def_prop_ro("whole_type", &Variable::wholeType)
      .def_ro("initial", &Variable::initial);

  nb::class_<Stream>(module, "Stream")
      .def(nb::init<std::string, TensorType, Direction, std::int64_t>(), "name"_a, "type"_a, "direction"_a,
           "prefetch_depth"_a = 1)
      .def_ro("name", &Stream::name)
      .def_ro("type", &Stream::type)
      .def_ro("direction", &Stream::direction)
      .def_ro("prefetch_depth", &Stream::prefetchDepth);

  nb::class_<RemoteBuffer>(module, "RemoteBuffer")
      .def(nb::init<std::string, TensorType, std::int64_t>(), "name"_a, "type"_a, "entries"_a)
      .def_ro("name", &RemoteBuffer::name)
      .def_ro("type", &RemoteBuffer::type)
      .def_ro("entries", &RemoteBuffer::entries);
}

}  // namespace

void bindProgram(nb::module_& module) {
  bindDeclarations(module);
  nb::class_<Program>(module, "Program")
      .def("__init__", [](Program* self) { new (self) Program{.operators = ops::registered()}; })
      .def("copy", [](const Program& program) { return program; })
      .def_rw("replicas", &Program::replicas)
      .def_ro("variables", &Program::variables, nb::rv_policy::copy)
      .def_ro("streams", &Program::streams, nb::rv_policy::copy)
      .def_ro("remote_buffers", &Program::remoteBuffers, nb::rv_policy::copy)
      .def_ro("entries", &Program::entries)
      .def_prop_ro("ipus_per_replica", ipusPerReplica)
      .def("add_graph", &Program::addGraph, "name"_a)
      .def("add_variable", nb::overload_cast<Variable>(&Program::add), "variable"_a)
      .def("add_stream", nb::overload_cast<Stream>(&Program::add), "stream"_a)
      .def("add_remote_buffer", nb::overload_cast<RemoteBuffer>(&Program::add), "buffer"_a)
      .def(
          "set_entry", [](Program& program, const std::string& name, GraphId graph) { program.entries[name] = graph; },
          "name"_a, "graph"_a)
      .def("verify", verify)
      .def("serialize",
           [](const Program& program) {
             const std::string bytes = serialize(program);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static(
          "deserialize",
          [](const nb::bytes& bytes) { return deserializeProgram({bytes.c_str(), bytes.size()}, ops::registered()); })
      .def("__str__", [](const Program& program) { return toText(program); });
}

}  // namespace tilestep::python
