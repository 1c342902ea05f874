#pragma once

// From the options of a run, and an ONNX model, to those of the passes.

#include "emu/target/target.h"
#include "ir/onnx/import.h"
#include "ir/passes/step_options.h"
#include "tilestep/options.h"

namespace tilestep {

/// From each output that is carried to its input. Throws for a pattern that matches none.
std::map<std::string, std::string> carriedIn(const onnx::Model& model, const SessionOptions& options);

/// Gives a model whose loss is no scalar the op that takes its mean.
passes::StepOptions stepOptionsOf(const SessionOptions& options, const emu::Target& target, onnx::ImportedModel& model,
                                  const std::map<std::string, std::string>& carried);

}  // namespace tilestep
