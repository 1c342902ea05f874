#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/areas.h"
#include "ir/base/error.h"
#include "ir/base/host_memory.h"
#include "tilestep/compare.h"

namespace nb = nanobind;

namespace {

void translateBadAlloc(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const tilestep::HostOutOfMemory& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, "this computer ran out of memory");
  }
}

}  // namespace

NB_MODULE(_core, module) {
  using namespace tilestep::python;

  // Objects that a program still holds when it exits are no leak.
  nb::set_leak_warnings(false);
  const nb::exception<tilestep::Error> error(module, "Error");
  const nb::exception<tilestep::OutOfMemory> outOfMemory(module, "OutOfMemory", error);
  const nb::exception<tilestep::Disagreement> disagreement(module, "Disagreement", error);
  nb::register_exception_translator(translateBadAlloc);
  module.def("did_you_mean", tilestep::didYouMean, nb::arg("found"), nb::arg("known"));

  bindProgram(module);
  bindGraphs(module);
  bindBuilder(module);
  bindOperators(module);
  bindOnnx(module);
  bindRunOptions(module);
  bindPasses(module);
  bindTraces(module);
  bindFiles(module);
  bindExecutable(module);
  bindSession(module);
  bindCheck(module);
  bindTraffic(module);
}
