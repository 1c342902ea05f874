#pragma once

#include "bindings/cpp/check/subject.h"

namespace tilestep {

/// Runs the model in float64, for the `outputErrors` of `actual` and the model's `rangeLosses`.
void studyInFloat64(const Trial& trial, const Outputs& actual, const Progress& progress, CheckResult& result);

}  // namespace tilestep
