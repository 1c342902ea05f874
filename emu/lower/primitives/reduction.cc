#include <algorithm>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"

namespace tilestep::emu {
namespace {

DType partialsTypeOf(OpKind combiner, DType termType) {
  const bool rounds = isFloat(termType) && (combiner == OpKind::Add || combiner == OpKind::Mul);
  return rounds ? accumulatorOf(termType) : termType;
}

void setVertices(Kernel& kernel, Reduction reduction, const FusedProgram& terms) {
  kernel.vertex = reduceVertex(reduction, terms);
  reduction.resultType = partialsTypeOf(reduction.combiner, reduction.termType);
  kernel.partialVertex = reduceVertex(std::move(reduction), terms);
}

Reduction reductionOf(OpKind combiner, std::int64_t rank, const Ints& axes, DType termType, DType resultType) {
  Ints axisOfLoop = axes;
  for (const std::int64_t axis : range(rank)) {
    if (!std::ranges::binary_search(axes, axis)) axisOfLoop.push_back(axis);
  }
  return {combiner, termType, resultType, inverseOf(axisOfLoop), std::ssize(axes)};
}

/// For terms that are stored, as `x`.
Kernel reduceKernel(const Reduction& reduction, const View& x) {
  const auto& [combiner, termType, resultType, loopOfAxis, reducedAxes] = reduction;
  const DType partialsType = partialsTypeOf(combiner, termType);
  Kernel kernel{.key = fmt::format("reduce {} {} {} {} {}", toString(loopOfAxis), reducedAxes, termType, partialsType,
                                   resultType),
                .loops = permuted(x->shape, inverseOf(loopOfAxis)),
                .grains = Ints(x->shape.size(), 1),
                .reducedLoops = reducedAxes,
                .inputs = {{x, Access::byLoops(loopOfAxis)}},
                .outputBytes = {bytesOf(resultType)},
                .combination = combinationOf(combiner, partialsType, resultType),
                .laysOutResidents = false,
                .followsFirstInput = true};
  setVertices(kernel, reduction, {.inputs = {{termType, std::vector<bool>(loopOfAxis.size(), false)}}});
  return kernel;
}

}  // namespace

View lowerReduce(KernelLowering& kernels, OpKind combiner, const View& x, const Ints& axes, DType operandType,
                 DType resultType) {
  const Kernel kernel = reduceKernel(reductionOf(combiner, x->rank(), axes, operandType, resultType), x);
  return kernels.emit(kernel).outputs[0];
}

Fusion::Reduced Fusion::reduce(KernelLowering& kernels, OpKind combiner, const TensorType& terms, const Ints& axes) {
  const Reduction reduction = reductionOf(combiner, terms.rank(), axes, terms.dtype, terms.dtype);
  // It is planned as if the terms were stored, so that what is fused has no say in the order of a sum.
  Kernel kernel = reduceKernel(reduction, constantView(Tensor::zeros({terms.dtype, {}}), terms.shape));
  const Plan fastest = kernels.fastest(kernel);

  link();
  setVertices(kernel, reduction, program_);
  kernel.inputs = std::move(kernel_.inputs);
  for (Emitter::Read& input : kernel.inputs) {
    for (AxisAccess& axis : input.access.axes) {
      if (axis.loop != AxisAccess::none) axis.loop = reduction.loopOfAxis[axis.loop];
    }
  }
  kernel.taps = std::move(kernel_.taps);
  for (Tap& tap : kernel.taps) tap.loopOfAxis = reduction.loopOfAxis;
  const KernelResult result = kernels.emit(kernel, kernels.fitted(kernel, fastest));
  return {result.outputs[0], result.fetched};
}

Combination combinationOf(OpKind combiner, DType partialsType, DType resultType) {
  return {bytesOf(partialsType),
          reduceVertex(reductionOf(combiner, 2, {0}, partialsType, resultType),
                       {.inputs = {{partialsType, {false, false}}}}),
          [=](const View& partials, bool isFinal) {
            const DType to = isFinal ? resultType : partialsType;
            return reduceKernel(reductionOf(combiner, partials->rank(), {0}, partialsType, to), partials);
          }};
}

namespace {

struct Windows {
  Ints sizes;
  Ints strides;
  Ints dilations;
};

Kernel windowKernel(OpKind combiner, const View& x, DType dtype, DType resultType, const Windows& windows) {
  const auto& [sizes, strides, dilations] = windows;
  Access access;
  Shape positions;
  for (const std::int64_t axis : range(x->rank())) {
    access.axes.push_back({axis, strides[axis], (sizes[axis] - 1) * dilations[axis]});
    positions.push_back((x->shape[axis] - 1 - access.axes.back().halo) / strides[axis] + 1);
  }
  return {.key = fmt::format("window {} {} {} {} {}", dtype, resultType, toString(sizes), toString(strides),
                             toString(dilations)),
          .loops = positions,
          .grains = Ints(positions.size(), 1),
          .inputs = {{x, access}},
          .outputBytes = {bytesOf(resultType)},
          .vertex = windowVertex(combiner, dtype, resultType, sizes, strides, dilations)};
}

}  // namespace

View lowerWindowReduce(KernelLowering& kernels, const Op& op, const View& x, DType operandType,
                       const TensorType& result) {
  const Windows windows{op.attributes.ints("window"), op.attributes.ints("strides"), op.attributes.ints("dilations")};
  const Kernel whole = windowKernel(op.combiner(), x, operandType, result.dtype, windows);
  if (kernels.plan(whole).fits) return kernels.emit(whole).outputs[0];

  // A window that reaches over more than a tile can hold is reduced one axis at a time.
  const DType wide = partialsTypeOf(op.combiner(), result.dtype);
  View reduced = converted(kernels, x, operandType, wide);
  for (const std::int64_t axis : range(x->rank())) {
    if (reduced->shape[axis] == result.shape[axis]) continue;
    const Ints ones(x->shape.size(), 1);
    Windows line{ones, ones, windows.dilations};
    line.sizes[axis] = windows.sizes[axis];
    line.strides[axis] = windows.strides[axis];
    reduced = kernels.emit(windowKernel(op.combiner(), reduced, wide, wide, line)).outputs[0];
  }
  return converted(kernels, reduced, wide, result.dtype);
}

}  // namespace tilestep::emu
