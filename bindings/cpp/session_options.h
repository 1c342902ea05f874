#pragma once

#include "bindings/cpp/executable.h"
#include "ir/onnx/model.h"
#include "tilestep/options.h"

namespace tilestep {

/// Throws for options that are out of range or contradict each other.
ExecutionOptions executionOptionsOf(const SessionOptions& options, const onnx::Model& model);

}  // namespace tilestep
