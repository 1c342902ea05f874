#include "bindings/cpp/check/float64.h"

#include "interp/evaluation.h"
#include "interp/kernels.h"

namespace tilestep {

std::vector<Tensor> computeInFloat64(const interp::Visit& at, std::vector<Tensor> operands) {
  const Op& op = at.op;
  if (op.kind == OpKind::Custom) {
    std::vector<Tensor> results = interp::referenceOf(at, operands);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const DType declared = at.graph[op.outputs[i]].type.dtype;
      if (!isArithmeticFloat(declared)) results[i] = results[i].converted(declared);
    }
    return results;
  }
  TensorType result = at.graph[op.outputs[0]].type;
  if (op.kind == OpKind::Bitcast) {
    operands[0] = operands[0].converted(at.graph[op.inputs[0]].type.dtype);
  } else {
    for (Tensor& operand : operands) {
      if (isArithmeticFloat(operand.dtype())) operand = operand.converted(DType::Float64);
    }
    if (isArithmeticFloat(result.dtype)) result.dtype = DType::Float64;
  }
  return interp::compute(op, operands, result);
}

}  // namespace tilestep
