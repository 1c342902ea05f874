#pragma once

#include "bindings/cpp/check/recording.h"

namespace tilestep {

/// The interpreter, as the judge of values that were computed elsewhere.
class Referee {
 public:
  /// Runs the step's reference program. `step` must outlive this.
  Referee(const ModelStep& step, Tensors inputs, bool inFloat64 = false, const Progress& progress = {});

  const Recording& expected() const { return expected_; }

  /// Runs it again, but gives each op the operands that `actual` had, so that no op is blamed for what it inherited.
  CheckResult judge(const Recording& actual, const std::optional<Tolerance>& tolerance = {},
                    Partials partials = Partials::Float, const Progress& progress = {}) const;

 private:
  const ModelStep& step_;
  Tensors inputs_;
  Program program_;
  Recording expected_;
};

}  // namespace tilestep
