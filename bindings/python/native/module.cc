#include "bindings/python/native/areas.h"
#include "ir/core/error.h"
#include "tilestep/compare.h"

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  using namespace tilestep::python;

  // Objects that a program still holds when it exits are no leak.
  nb::set_leak_warnings(false);
  const nb::exception<tilestep::Error> error(module, "Error");
  const nb::exception<tilestep::OutOfMemory> outOfMemory(module, "OutOfMemory", error);
  const nb::exception<tilestep::Disagreement> disagreement(module, "Disagreement", error);

  bindProgram(module);
  bindGraphs(module);
  bindBuilder(module);
  bindOnnx(module);
  bindPasses(module);
  bindTraces(module);
  bindExecutable(module);
  bindSession(module);
}
