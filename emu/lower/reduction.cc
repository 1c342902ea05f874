#include <algorithm>

#include "emu/lower/block_search.h"
#include "emu/lower/primitives.h"

namespace tilestep::emu {

View lowerReduce(KernelLowering& kernels, OpKind combiner, const View& x, const Ints& axes, DType operandType,
                 DType resultType) {
  Ints axisOfLoop = axes;
  for (const std::int64_t axis : range(x->rank())) {
    if (!std::ranges::binary_search(axes, axis)) axisOfLoop.push_back(axis);
  }
  const Ints loopOfAxis = inverseOf(axisOfLoop);
  const bool rounds = isFloat(operandType) && (combiner == OpKind::Add || combiner == OpKind::Mul);
  const DType partialsType = rounds ? accumulatorOf(operandType) : operandType;
  const Kernel kernel{.key = fmt::format("reduce {} {} {} {}", toString(axes), operandType, partialsType, resultType),
                      .loops = permuted(x->shape, axisOfLoop),
                      .grains = Ints(x->shape.size(), 1),
                      .reducedLoops = std::ssize(axes),
                      .inputs = {{x, Access::byLoops(loopOfAxis)}},
                      .outputBytes = {bytesOf(resultType)},
                      .partialBytes = bytesOf(partialsType),
                      .vertex = reduceVertex(combiner, operandType, resultType, loopOfAxis, std::ssize(axes)),
                      .partialVertex = reduceVertex(combiner, operandType, partialsType, loopOfAxis, std::ssize(axes)),
                      .laysOutResidents = false};
  return withoutPartials(kernels, kernels.emit(kernel), combiner, partialsType, resultType);
}

View withoutPartials(KernelLowering& kernels, const KernelResult& result, OpKind combiner, DType partialsType,
                     DType resultType) {
  return result.isPartial ? lowerReduce(kernels, combiner, result.outputs[0], {0}, partialsType, resultType)
                          : result.outputs[0];
}

View lowerWindowReduce(KernelLowering& kernels, const Op& op, const View& x, const TensorType& result) {
  const Ints &window = op.attributes.ints("window"), &strides = op.attributes.ints("strides"),
             &dilations = op.attributes.ints("dilations");
  Access access;
  for (const std::int64_t axis : range(x->rank()))
    access.axes.push_back({axis, strides[axis], (window[axis] - 1) * dilations[axis]});
  return kernels
      .emit({.key = fmt::format("window {} {} {} {}", result.dtype, toString(window), toString(strides),
                                toString(dilations)),
             .loops = result.shape,
             .grains = Ints(result.shape.size(), 1),
             .inputs = {{x, access}},
             .outputBytes = {x->elementBytes},
             .vertex = windowVertex(op.combiner(), result.dtype, window, strides, dilations)})
      .outputs[0];
}

View lowerScan(KernelLowering& kernels, OpKind combiner, const View& x, DType dtype) {
  return kernels
      .emit({.key = fmt::format("scan {}", dtype),
             .loops = x->shape,
             .grains = {1, wholeLoop},
             .inputs = {{x, Access::byLoops({0, 1})}},
             .outputBytes = {x->elementBytes},
             .vertex = scanVertex(combiner, dtype)})
      .outputs[0];
}

}  // namespace tilestep::emu
