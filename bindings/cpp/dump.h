#pragma once

#include "tilestep/session.h"

namespace tilestep {

/// The stages between a model and its device program, in order.
std::vector<std::string> stageNames();

/// The program after one of them, for people.
std::string dump(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                 const std::string& stage);

}  // namespace tilestep
