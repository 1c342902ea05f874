#pragma once

#include "bindings/cpp/check/subject.h"

namespace tilestep {

/// Runs the model in float64, for the `outputErrors` of `actual` and the model's `rangeLosses`. If `trial` has a
/// narrower precision than the model, the errors are against the `original`, so that they include the weights'
/// rounding.
void studyInFloat64(const Trial& trial, const Trial* original, const Outputs& actual, const Progress& progress,
                    CheckResult& result);

}  // namespace tilestep
