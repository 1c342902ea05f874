#include <algorithm>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"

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

namespace {

struct Windows {
  Ints sizes;
  Ints strides;
  Ints dilations;
};

Kernel windowKernel(OpKind combiner, const View& x, DType dtype, const Windows& windows) {
  const auto& [sizes, strides, dilations] = windows;
  Access access;
  Shape positions;
  for (const std::int64_t axis : range(x->rank())) {
    access.axes.push_back({axis, strides[axis], (sizes[axis] - 1) * dilations[axis]});
    positions.push_back((x->shape[axis] - 1 - access.axes.back().halo) / strides[axis] + 1);
  }
  return {.key = fmt::format("window {} {} {} {}", dtype, toString(sizes), toString(strides), toString(dilations)),
          .loops = positions,
          .grains = Ints(positions.size(), 1),
          .inputs = {{x, access}},
          .outputBytes = {x->elementBytes},
          .vertex = windowVertex(combiner, dtype, sizes, strides, dilations)};
}

}  // namespace

View lowerWindowReduce(KernelLowering& kernels, const Op& op, const View& x, const TensorType& result) {
  const Windows windows{op.attributes.ints("window"), op.attributes.ints("strides"), op.attributes.ints("dilations")};
  const Kernel whole = windowKernel(op.combiner(), x, result.dtype, windows);
  if (kernels.plan(whole).fits) return kernels.emit(whole).outputs[0];

  // A window that reaches over more than a tile can hold is reduced one axis at a time.
  const bool rounds = op.combiner() == OpKind::Add || op.combiner() == OpKind::Mul;
  const DType wide = rounds ? accumulatorOf(result.dtype) : result.dtype;
  View reduced = converted(kernels, x, result.dtype, wide);
  for (const std::int64_t axis : range(x->rank())) {
    if (reduced->shape[axis] == result.shape[axis]) continue;
    const Ints ones(x->shape.size(), 1);
    Windows line{ones, ones, windows.dilations};
    line.sizes[axis] = windows.sizes[axis];
    line.strides[axis] = windows.strides[axis];
    reduced = kernels.emit(windowKernel(op.combiner(), reduced, wide, line)).outputs[0];
  }
  return converted(kernels, reduced, wide, result.dtype);
}

}  // namespace tilestep::emu
