#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "bindings/python/native/gil.h"

namespace tilestep::python {

/// A RunHooks::progress for work that has released the GIL. A few times a second it takes the GIL, throws what a signal
/// handler raises (KeyboardInterrupt, for Ctrl-C), and calls `report` unless that is None. `report` must outlive it.
std::function<void(double)> interruptible(nanobind::handle report = Py_None);

/// The ONNX-level part of bindRuntime.
void bindSession(nanobind::module_& module);

}  // namespace tilestep::python
