#pragma once

#include <cmath>
#include <systemc>

#include "ir/base/error.h"
#include "ir/base/units.h"

namespace tilestep::emu {

/// Between tile cycles and SystemC's time, whose unit is its default, a picosecond. Both count from the start of the
/// run, so that a period which is no whole number of picoseconds causes no drift.
class Timebase {
 public:
  explicit Timebase(double clockHz) : hertz_(std::llround(clockHz)) {}

  /// Its picoseconds must fit in 63 bits.
  void checkReachable(double cycle) const {
    if (cycle * picosecondsPerSecond >= 0x1p63 * hertz_) {
      throw Error("the run lasts over 100 days on the emulated machine; run fewer batches");
    }
  }
  sc_core::sc_time timeAt(Cycles cycle) const {
    checkReachable(cycle.count());
    return sc_core::sc_time::from_value(
        static_cast<std::uint64_t>(Wide{picosecondsPerSecond} * cycle.count() / hertz_));
  }
  /// The first cycle that starts no earlier.
  Cycles cycleAt(const sc_core::sc_time& time) const {
    return Cycles{
        static_cast<std::int64_t>((Wide{time.value()} * hertz_ + picosecondsPerSecond - 1) / picosecondsPerSecond)};
  }

  Cycles now() const {
    if (const sc_core::sc_time& time = sc_core::sc_time_stamp(); time != lastTime_) {
      lastTime_ = time;
      lastCycle_ = cycleAt(time);
    }
    return lastCycle_;
  }
  sc_core::sc_time until(Cycles cycle) const { return timeAt(cycle) - sc_core::sc_time_stamp(); }

 private:
  __extension__ using Wide = __int128;
  static constexpr std::int64_t picosecondsPerSecond = 1'000'000'000'000;

  std::int64_t hertz_;
  mutable sc_core::sc_time lastTime_;
  mutable Cycles lastCycle_;
};

}  // namespace tilestep::emu
