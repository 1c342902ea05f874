#pragma once

#include <functional>
#include <utility>

#include "emu/machine/run.h"

namespace tilestep::emu {

/// A gated clock: it ticks only when something has asked for the next cycle.
class Clock {
 public:
  explicit Clock(const Timebase& time) : time_(time) {}

  const sc_core::sc_event& nextTick() {
    const Cycles now = time_.now();
    if (std::exchange(askedAt_, now) != now) tick_.notify(time_.until(now + 1_cycles));
    return tick_;
  }

 private:
  const Timebase& time_;
  sc_core::sc_event tick_;
  Cycles askedAt_{-1};
};

/// A part of a chip that does one job at a time, a cycle at a time, and does not know how long that will take.
class Ticker : public sc_core::sc_module {
 protected:
  Ticker(const sc_core::sc_module_name& name, Run& machine, Clock& clock)
      : sc_module(name), run(machine), clock_(clock) {
    SC_HAS_PROCESS(Ticker);
    SC_METHOD(onTick);
    sensitive << woken_;
    dont_initialize();
  }

  /// The job's first cycle starts now.
  void begin(Completion& completion) {
    if (completion_ != nullptr) violate("it has one job at a time");
    completion_ = &completion;
    completion.add();
    woken_.notify(sc_core::SC_ZERO_TIME);
  }

  /// Spends the cycle that starts now, or returns false if nothing is left to do.
  virtual bool spendCycle() = 0;

  [[noreturn]] void violate(std::string_view rule) const {
    throw std::logic_error(
        fmt::format("internal error: in cycle {}, {} broke a rule of the hardware: {}", run.now(), name(), rule));
  }

  Run& run;

 private:
  void onTick() {
    run.faults.guard([&] {
      if (spendCycle()) {
        next_trigger(clock_.nextTick());
      } else {
        std::exchange(completion_, nullptr)->done();
      }
    });
  }

  Clock& clock_;
  sc_core::sc_event woken_;
  Completion* completion_ = nullptr;
};

}  // namespace tilestep::emu
