#include "ir/ops/domains.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops {

void addOnnxOps(OpTable& table) {
  onnx::addActivations(table);
  onnx::addAttention(table);
  onnx::addCasts(table);
  onnx::addConvolutions(table);
  onnx::addDataDependent(table);
  onnx::addElementwise(table);
  onnx::addExperts(table);
  onnx::addGated(table);
  onnx::addGenerators(table);
  onnx::addGguf(table);
  onnx::addIndexing(table);
  onnx::addLinearAlgebra(table);
  onnx::addLosses(table);
  onnx::addMovement(table);
  onnx::addNormalization(table);
  onnx::addPacking(table);
  onnx::addPooling(table);
  onnx::addQuantization(table);
  onnx::addRandom(table);
  onnx::addRecurrent(table);
  onnx::addReductions(table);
  onnx::addResize(table);
  onnx::addSampling(table);
  onnx::addSignal(table);
}

}  // namespace tilestep::ops
