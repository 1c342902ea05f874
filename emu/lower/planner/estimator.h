#pragma once

#include "emu/lower/planner/kernel.h"

namespace tilestep::emu {

/// What a kernel would cost when cut into given blocks. Vertices cost what the machine will charge; exchanges are
/// taken to keep every port busy.
class Estimator {
 public:
  Estimator(const Target& target, const Kernel& kernel, std::int64_t tiles);

  /// If every operand has to be fetched.
  KernelLowering::Plan planOf(const Shape& block) const;

  /// For ranking blocks: every one that fits the memory budget is cheaper than any that does not, and among those the
  /// smaller is cheaper. `resident`, if given, says of each input whether it needs no exchange.
  double costOf(const Shape& block, const std::vector<bool>& resident = {}) const;

  /// An exchange whose busiest port works for `portCycles`.
  double exchangeCycles(double portCycles) const;

 private:
  struct Estimate {
    double cycles;
    double bytes;
  };

  Estimate estimate(const Shape& block, const std::vector<bool>& resident) const;
  double reductionCycles(double sentBytes, std::int64_t partials, std::int64_t parts) const;

  const Target& target_;
  const Kernel& kernel_;
  std::int64_t tiles_;
  double budget_;  ///< Bytes.
};

}  // namespace tilestep::emu
