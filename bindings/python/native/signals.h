#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "bindings/python/native/gil.h"
#include "ir/base/interruption.h"

namespace tilestep::python {

/// A RunHooks::progress for work that has released the GIL. A few times a second it takes the GIL, throws what a signal
/// handler raises (KeyboardInterrupt, for Ctrl-C), and calls `report` unless that is None. `report` must outlive it.
std::function<void(double)> checkingSignals(nanobind::handle report = Py_None);

/// A call guard that lets Ctrl-C stop the call.
struct OpenToSignals {
  Interruptible scope{[check = checkingSignals()] { check(0); }};
};

/// For a call that may take long.
using LongCall = nanobind::call_guard<OpenToSignals, GilRelease>;

}  // namespace tilestep::python
