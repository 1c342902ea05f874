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
#include "tilestep/check.h"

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

Tensors borrowed(const std::map<std::string, nb::object>& arrays) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) tensors[name] = borrowFromPython(array);
  return tensors;
}

/// A field that Python sets by the name of its value.
template <class Enum>
void bindChoice(nb::class_<SessionOptions>& options, const char* name, Enum SessionOptions::* field,
                Enum (*parse)(std::string_view)) {
  options.def_prop_rw(
      name, [field](const SessionOptions& self) { return nameOf(self.*field); },
      [field, parse](SessionOptions& self, std::string_view choice) { self.*field = parse(choice); });
}

void bindOptions(nb::module_& module) {
  nb::class_<SessionOptions> options(module, "SessionOptions");
  options.def(nb::init<>())
      .def_rw("dimensions", &SessionOptions::dimensions)
      .def_rw("seed", &SessionOptions::seed)
      .def_rw("batches", &SessionOptions::batches)
      .def_rw("inner_batches", &SessionOptions::innerBatches)
      .def_rw("replicas", &SessionOptions::replicas)
      .def_rw("timing_only", &SessionOptions::timingOnly)
      .def_rw("clocked", &SessionOptions::clocked)
      .def_rw("vcd", &SessionOptions::vcd)
      .def_rw("vcd_tiles", &SessionOptions::vcdTiles)
      .def_rw("vcd_cycles", &SessionOptions::vcdCycles)
      .def_rw("host_io", &SessionOptions::hostIo)
      .def_rw("target", &SessionOptions::target)
      .def_rw("set", &SessionOptions::set)
      .def_rw("ipus", &SessionOptions::ipus)
      .def_rw("cuts", &SessionOptions::cuts)
      .def_rw("pipeline", &SessionOptions::pipeline)
      .def_rw("io_tiles", &SessionOptions::ioTiles)
      .def_rw("stochastic_rounding", &SessionOptions::stochasticRounding)
      .def_rw("profile", &SessionOptions::profile);
  bindChoice(options, "backend", &SessionOptions::backend, parseBackend);
  bindChoice(options, "strategy", &SessionOptions::strategy, parseStrategy);
  bindChoice(options, "partials", &SessionOptions::partials, parsePartials);
}

void bindCheckResult(nb::module_& module) {
  nb::class_<Tolerance>(module, "Tolerance")
      .def_ro("relative", &Tolerance::relative)
      .def_ro("absolute", &Tolerance::absolute);
  nb::class_<Difference>(module, "Difference")
      .def_ro("mismatches", &Difference::mismatches)
      .def_ro("elements", &Difference::elements)
      .def_ro("index", &Difference::index)
      .def_ro("actual", &Difference::actual)
      .def_ro("expected", &Difference::expected)
      .def_ro("absolute", &Difference::absolute)
      .def_ro("relative", &Difference::relative)
      .def_ro("ulps", &Difference::ulps)
      .def_ro("normwise", &Difference::normwise)
      .def("__repr__", [](const Difference& self) { return toString(self); });
  nb::class_<Site>(module, "Site")
      .def_ro("value", &Site::value)
      .def_ro("op", &Site::op)
      .def_ro("replica", &Site::replica)
      .def_ro("occurrence", &Site::occurrence)
      .def("__repr__", [](const Site& self) { return toString(self); });
  nb::class_<ValueCheck>(module, "ValueCheck")
      .def_ro("site", &ValueCheck::site)
      .def_ro("own", &ValueCheck::own)
      .def_ro("total", &ValueCheck::total)
      .def_ro("tolerance", &ValueCheck::tolerance)
      .def("__repr__", [](const ValueCheck& self) { return toString(self.site) + ": " + toString(self.own); });
  nb::class_<CheckResult>(module, "CheckResult")
      .def_ro("values", &CheckResult::values)
      .def_ro("first_difference", &CheckResult::firstDifference)
      .def_ro("unobserved", &CheckResult::unobserved)
      .def_ro("first_nan", &CheckResult::firstNan)
      .def_ro("first_infinity", &CheckResult::firstInfinity)
      .def_ro("precision_losses", &CheckResult::precisionLosses)
      .def_prop_ro("agrees", [](const CheckResult& self) { return !self.firstDifference; })
      .def("__bool__", [](const CheckResult& self) { return !self.firstDifference; })
      .def("__repr__", [](const CheckResult& self) { return toString(self); });
}

CheckResult checkModel(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                       std::optional<Tensors> against, bool float64, std::optional<std::pair<double, double>> tolerance,
                       nb::handle progress) {
  CheckOptions checkOptions{.against = std::move(against), .float64 = float64};
  if (tolerance) checkOptions.tolerance = Tolerance{.relative = tolerance->first, .absolute = tolerance->second};
  return check(model, inputs, options, checkOptions, checkingSignals(progress));
}

}  // namespace

void bindSession(nb::module_& module) {
  bindOptions(module);
  bindCheckResult(module);
  nb::class_<Session>(module, "Session")
      .def(nb::init<onnx::Model, const SessionOptions&>(), "model"_a, "options"_a)
      .def(
          "with_random_inputs",
          [](Session& self, const std::map<std::string, nb::object>& arrays) {
            const Tensors given = borrowed(arrays);
            const GilRelease unlocked;
            return self.withRandomInputs(given, checkingSignals());
          },
          "given"_a)
      .def(
          "run",
          [](Session& self, const std::map<std::string, nb::object>& arrays, nb::handle progress) {
            const Tensors inputs = borrowed(arrays);
            const auto run = [&] {
              const GilRelease unlocked;
              return self.run(inputs, checkingSignals(progress));
            };
            return handOver(run());
          },
          "inputs"_a, "progress"_a.none())
      .def("summary", &Session::summary, WithoutGil())
      .def("cuts", &Session::cuts, WithoutGil())
      .def("cut_limit", &Session::cutLimit, WithoutGil());
  module.def("check", &checkModel, "model"_a, "inputs"_a, "options"_a, "against"_a.none(), "float64"_a,
             "tolerance"_a.none(), "progress"_a.none(), WithoutGil());
  module.def("stage_names", &stageNames);
  module.def("dump", &dump, "model"_a, "inputs"_a, "options"_a, "stage"_a, LongCall());
}

}  // namespace tilestep::python
