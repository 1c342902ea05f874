#pragma once

#include <memory>

#include "emu/device/vertex.h"
#include "ir/core/custom_op.h"

namespace tilestep::emu {

/// A user's vertex, for whole tensors of these types. Loops: the outputs' axes. Its errors start with `place`.
std::shared_ptr<const Vertex> customVertex(CustomOp op, std::string place, CustomOp::Types inputs,
                                           CustomOp::Types outputs);

}  // namespace tilestep::emu
