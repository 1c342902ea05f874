#pragma once

#include "ir/core/composite.h"

namespace tilestep::ops::onnx {

/// Each adds the operators of the file of that name.
void addActivations(OpTable& table);
void addAttention(OpTable& table);
void addCasts(OpTable& table);
void addConvolutions(OpTable& table);
void addDataDependent(OpTable& table);
void addElementwise(OpTable& table);
void addGenerators(OpTable& table);
void addIndexing(OpTable& table);
void addLinearAlgebra(OpTable& table);
void addLosses(OpTable& table);
void addMovement(OpTable& table);
void addNormalization(OpTable& table);
void addPooling(OpTable& table);
void addQuantization(OpTable& table);
void addRandom(OpTable& table);
void addRecurrent(OpTable& table);
void addReductions(OpTable& table);
void addResize(OpTable& table);
void addSampling(OpTable& table);
void addSignal(OpTable& table);

}  // namespace tilestep::ops::onnx
