#pragma once

#include "ir/core/builder.h"
#include "ir/core/run_options.h"

namespace tilestep::passes {

/// Makes a model's float32 ops, inputs and weights of `options.precision`. An op stays in float32 if it is to be kept,
/// if it has no narrow form, or if it reads a small constant that the narrow type cannot hold.
void narrowPrecision(Program& program, GraphId forward, const RunOptions& options, const Evaluator& evaluator);

/// Float32 values in a narrower type. Masks use huge numbers for infinity, so those become its largest. Throws if
/// any other overflows.
Tensor narrowed(const Tensor& values, DType dtype, const std::string& name);

}  // namespace tilestep::passes
