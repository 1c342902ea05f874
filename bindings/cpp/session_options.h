#pragma once

#include <filesystem>

#include "bindings/cpp/executable.h"
#include "ir/onnx/model.h"
#include "tilestep/options.h"

namespace tilestep {

/// Throws for options that are out of range or contradict each other.
ExecutionOptions executionOptionsOf(const SessionOptions& options, const onnx::Model& model);
/// The same for whatever else is run, which has been read from `files`.
ExecutionOptions executionOptionsOf(const SessionOptions& options, const std::string& name,
                                    std::vector<std::filesystem::path> files);

}  // namespace tilestep
