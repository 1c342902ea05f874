#pragma once

#include "ir/core/composite.h"

namespace tilestep::ops {

/// ONNX's own operators, in ir/ops/onnx.
void addOnnxOps(OpTable& table);
/// The domain ai.graphcore, which PopART and PopXL share, in ir/ops/graphcore.
void addGraphcoreOps(OpTable& table);
/// What ONNX Runtime's optimiser, quantisers and model builder write, in ir/ops/microsoft.
void addMicrosoftOps(OpTable& table);
/// What only PopXL has, such as in-place ops and views, in ir/ops/popxl.
void addPopxlOps(OpTable& table);

}  // namespace tilestep::ops
