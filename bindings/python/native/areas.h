#pragma once

#include <nanobind/nanobind.h>

namespace tilestep::python {

/// Each adds one area to the module tilestep._core, and is defined in the file of that name.
void bindProgram(nanobind::module_& module);
void bindGraphs(nanobind::module_& module);
void bindBuilder(nanobind::module_& module);
void bindOperators(nanobind::module_& module);
void bindOnnx(nanobind::module_& module);
void bindRunOptions(nanobind::module_& module);
void bindPasses(nanobind::module_& module);
void bindTraces(nanobind::module_& module);
void bindFiles(nanobind::module_& module);
void bindExecutable(nanobind::module_& module);
void bindSession(nanobind::module_& module);
void bindCheck(nanobind::module_& module);
void bindTraffic(nanobind::module_& module);

}  // namespace tilestep::python
