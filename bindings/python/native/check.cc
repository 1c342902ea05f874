#include "tilestep/check.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/signals.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilestep::python {
namespace {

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
      .def_ro("unbounded", &ValueCheck::unbounded)
      .def("__repr__", [](const ValueCheck& self) { return toString(self.site) + ": " + toString(self.own); });
  nb::class_<RangeLoss>(module, "RangeLoss")
      .def_ro("site", &RangeLoss::site)
      .def_ro("overflows", &RangeLoss::overflows)
      .def_ro("elements", &RangeLoss::elements)
      .def_ro("ruins", &RangeLoss::ruins);
  nb::class_<Culprit>(module, "Culprit")
      .def_ro("site", &Culprit::site)
      .def_prop_ro("model", [](const Culprit& self) { return nb::bytes(self.model.data(), self.model.size()); })
      .def_ro("inputs", &Culprit::inputs)
      .def_ro("results", &Culprit::results);
  nb::class_<CheckResult>(module, "CheckResult")
      .def_ro("values", &CheckResult::values)
      .def_ro("first_difference", &CheckResult::firstDifference)
      .def_ro("unobserved", &CheckResult::unobserved)
      .def_ro("first_nan", &CheckResult::firstNan)
      .def_ro("first_infinity", &CheckResult::firstInfinity)
      .def_ro("precision_losses", &CheckResult::precisionLosses)
      .def_ro("non_finite_outputs", &CheckResult::nonFiniteOutputs)
      .def_ro("ignored", &CheckResult::ignored)
      .def_ro("dump_is_wider", &CheckResult::dumpIsWider)
      .def_ro("dump_skips_roundings", &CheckResult::dumpSkipsRoundings)
      .def_ro("output_errors", &CheckResult::outputErrors)
      .def_ro("range_losses", &CheckResult::rangeLosses)
      .def_prop_ro("agrees", [](const CheckResult& self) { return !self.firstDifference; })
      .def("__bool__", [](const CheckResult& self) { return !self.firstDifference; })
      .def("__repr__", [](const CheckResult& self) { return toString(self); });
}

/// The culprit comes apart, so that its values are not kept with the result.
std::pair<CheckResult, std::optional<Culprit>> checkModel(const onnx::Model& model, const NamedArrays& arrays,
                                                          const SessionOptions& options,
                                                          const std::optional<NamedArrays>& against, bool float64,
                                                          std::optional<std::pair<double, double>> tolerance,
                                                          bool keepsCulprit, nb::handle progress) {
  CheckOptions checkOptions{.float64 = float64, .keepsCulprit = keepsCulprit};
  if (tolerance) checkOptions.tolerance = Tolerance{.relative = tolerance->first, .absolute = tolerance->second};
  if (against) checkOptions.against = borrowed(*against);
  const Tensors inputs = borrowed(arrays);
  const GilRelease unlocked;
  CheckResult result = check(model, inputs, options, checkOptions, checkingSignals(progress));
  std::optional<Culprit> culprit = std::move(result.culprit);
  result.culprit.reset();
  return {std::move(result), std::move(culprit)};
}

}  // namespace

void bindCheck(nb::module_& module) {
  bindCheckResult(module);
  module.def("check", &checkModel, "model"_a, "inputs"_a, "options"_a, "against"_a.none(), "float64"_a,
             "tolerance"_a.none(), "keeps_culprit"_a, "progress"_a.none());
}

}  // namespace tilestep::python
