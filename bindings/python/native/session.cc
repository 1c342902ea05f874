#include "tilestep/session.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/cpp/dump.h"
#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/signals.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

using Arrays = nb::typed<nb::dict, nb::str, Tensor>;

/// Arrays that take over the tensors' memory, which nothing else may share. A run's outputs can be too large to copy.
Arrays handOver(Tensors tensors) {
  nb::dict arrays;
  for (auto& [name, tensor] : tensors) {
    if (tensor.elements() == 0) {
      arrays[nb::cast(name)] = toPython(tensor);
      continue;
    }
    const nb::object owner = nb::capsule(std::make_unique<Tensor>(tensor).release(),
                                         [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    const nb::object bytes = nb::ndarray<nb::numpy, std::uint8_t>(tensor.data(), {tensor.bytes().size()}, owner).cast();
    arrays[nb::cast(name)] = bytes.attr("view")(toPython(tensor.dtype())).attr("reshape")(tensor.shape());
  }
  return arrays;
}

}  // namespace

void bindSession(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def(nb::init<onnx::Model, const SessionOptions&>(), "model"_a, "options"_a)
      .def(
          "with_random_inputs",
          [](Session& self, const NamedArrays& arrays) {
            const Tensors given = borrowed(arrays);
            const GilRelease unlocked;
            return self.withRandomInputs(given, checkingSignals());
          },
          "given"_a)
      .def(
          "run",
          [](Session& self, const NamedArrays& arrays, nb::handle progress) {
            const Tensors inputs = borrowed(arrays);
            const auto run = [&] {
              const GilRelease unlocked;
              return self.run(inputs, checkingSignals(progress));
            };
            return handOver(run());
          },
          "inputs"_a, "progress"_a.none())
      .def("weights", &Session::weights, WithoutGil())
      .def("warnings", &Session::warnings)
      .def("summary", &Session::summary, WithoutGil())
      .def("cuts", &Session::cuts, WithoutGil())
      .def("cut_limit", &Session::cutLimit, WithoutGil());
  module.def("stage_names", &stageNames);
  module.def(
      "dump",
      [](const onnx::Model& model, const NamedArrays& arrays, const SessionOptions& options, const std::string& stage) {
        const Tensors inputs = borrowed(arrays);
        const OpenToSignals interruptible;
        const GilRelease unlocked;
        return dump(model, inputs, options, stage);
      },
      "model"_a, "inputs"_a, "options"_a, "stage"_a);
}

}  // namespace tilestep::python
