#include "bindings/python/native/signals.h"

#include <chrono>

namespace nb = nanobind;

namespace tilestep::python {

std::function<void(double)> checkingSignals(nb::handle report) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds interval{50};
  // The first report comes at once, so that whether there is one does not depend on the host's speed.
  return
      [report, due = report.is_none() ? Clock::now() + interval : Clock::time_point(), interval](double done) mutable {
        if (Clock::now() < due) return;
        withGil([&] {
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
          if (!report.is_none()) report(done);
        });
        due = Clock::now() + interval;
      };
}

}  // namespace tilestep::python
