#pragma once

// Python ends a daemon thread that asks for the GIL after shutdown has begun by unwinding its stack. That aborts the
// process if it meets a destructor or a handler of ours, so these guards park the thread instead, as Python 3.14 does.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

namespace tilestep::python {

template <class Work>
auto parkingAtShutdown(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    for (;;) ::pause();
  }
}

/// Lets other threads run Python while it lives.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    parkingAtShutdown([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

using WithoutGil = nanobind::call_guard<GilRelease>;

/// Calls into Python from work that has released the GIL.
template <class Work>
auto withGil(const Work& work) {
  PyGILState_STATE state = parkingAtShutdown(&PyGILState_Ensure);
  const auto release = [](const PyGILState_STATE* held) { PyGILState_Release(*held); };
  const std::unique_ptr<PyGILState_STATE, decltype(release)> guard(&state, release);
  return parkingAtShutdown(work);
}

}  // namespace tilestep::python
