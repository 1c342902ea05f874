// Dot and Conv. A dot is a convolution with one spatial axis and a window of one.

#include <algorithm>
#include <functional>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"
#include "emu/vertices/costs.h"

namespace tilestep::emu {
namespace {

/// x is [n, g, c, field...], weights are [g, o, c, k...], and the result is [n, g, o, y...]. So is the addend, if
/// there is one, but for the axes that it repeats along.
struct Problem {
  View x;
  View weights;
  Shape result;
  Contraction spec;
  View addend;

  std::int64_t axes() const { return std::ssize(spec.strides); }
};

/// Drops the input that no window reads: past the last one, and between the taps of a window that is alone on its axis
/// or between windows of one tap.
void dropUnreadInput(Problem& problem) {
  for (const std::int64_t axis : range(problem.axes())) {
    std::int64_t &stride = problem.spec.strides[axis], &dilation = problem.spec.dilations[axis];
    const std::int64_t positions = problem.result[3 + axis], taps = problem.weights->shape[3 + axis];
    if (taps > 1 && positions > 1) {
      problem.x = sliceAxis(problem.x, 3 + axis, 0, (positions - 1) * stride + (taps - 1) * dilation + 1);
    } else {
      problem.x = sliceAxis(problem.x, 3 + axis, 0, positions * taps, taps > 1 ? dilation : stride);
      stride = dilation = 1;
    }
  }
}

/// Weights that are all alike still take memory and cross the fabric, as real ones would.
View stored(const View& operand) {
  return operand->kind == ViewNode::Kind::Fill ? storedConstantView(operand->value, operand->shape, operand->name)
                                               : operand;
}

/// The sums alone. They are planned so, whether or not they are then scaled or added to.
Kernel kernelOf(const Target& target, const Problem& problem) {
  const Contraction& spec = problem.spec;
  const std::int64_t axes = problem.axes(), c = 0, n = 1 + axes, g = n + 1, o = n + 2;
  const auto sumsAs = [&](DType resultType) {
    Contraction sums = spec;
    sums.resultType = resultType;
    sums.scale = 1;
    sums.addend.reset();
    return contractionVertex(std::move(sums));
  };
  Kernel kernel{.key = fmt::format("contraction {} {} {} {} {}", spec.operandType, spec.partialsType, spec.resultType,
                                   toString(spec.strides), toString(spec.dilations)),
                .loops = {problem.weights->shape.begin() + 2, problem.weights->shape.end()},
                .reducedLoops = n,
                .inputs = {{stored(problem.x), Access::byLoops({n, g, c})},
                           {stored(problem.weights), Access::byLoops({g, o, c})}},
                .outputBytes = {bytesOf(spec.resultType)},
                .combination = combinationOf(OpKind::Add, spec.partialsType, spec.resultType),
                .vertex = sumsAs(spec.resultType),
                .partialVertex = sumsAs(spec.partialsType)};
  kernel.loops.insert(kernel.loops.end(), problem.result.begin(), problem.result.end());
  for (const std::int64_t axis : range(axes)) {
    kernel.inputs[0].access.axes.push_back({o + 1 + axis, spec.strides[axis], 0, 1 + axis, spec.dilations[axis]});
    kernel.inputs[1].access.axes.push_back({.loop = 1 + axis});
  }
  const AmpBlock block = ampBlockOf(target, spec);
  kernel.grains.assign(kernel.loops.size(), 1);
  kernel.grains[c] = block.in;
  kernel.grains[g] = depthwiseChannels;
  kernel.grains[o] = kernel.grains.back() = block.out;
  return kernel;
}

/// Scales and adds to sums that are complete on their tiles, in the vertex that makes them.
View finishedInVertex(KernelLowering& kernels, const Problem& problem, Kernel kernel, const Plan& plan) {
  kernel.vertex = contractionVertex(problem.spec);
  if (const auto& addend = problem.spec.addend) {
    Ints loops = range(std::ssize(problem.result));
    for (std::int64_t& loop : loops) loop = addend->repeats[loop] ? AxisAccess::none : kernel.reducedLoops + loop;
    kernel.inputs.push_back({stored(problem.addend), Access::byLoops(loops)});
  }
  return kernels.emit(kernel, plan).outputs[0];
}

/// Scales and adds to sums that were cut, once their partials are reduced.
View finishedAfterPartials(KernelLowering& kernels, const Problem& problem, Kernel kernel, const Plan& plan) {
  const Contraction& spec = problem.spec;
  const DType wide = accumulatorOf(spec.operandType);
  kernel.combination = combinationOf(OpKind::Add, spec.partialsType, wide);
  Fusion fusion;
  Fusion::Term sum = fusion.operand(kernels.emit(kernel, plan).outputs[0], wide, true);
  sum = fusion.scaled(OpKind::Mul, sum, wide, spec.scale);
  if (spec.addend) {
    const Fusion::Term addend = fusion.operand(broadcast(problem.addend, problem.result), spec.addend->dtype);
    sum = fusion.apply({OpKind::Add, wide, wide}, {sum, fusion.converted(addend, spec.addend->dtype, wide)});
  }
  fusion.converted(sum, wide, spec.resultType);
  return fusion.emit(kernels, problem.result);
}

View contract(KernelLowering& kernels, Problem problem) {
  const Target& target = kernels.emitter.device.target;
  const Plan plan = kernels.plan(kernelOf(target, problem));
  problem.spec.method = cheapestMethod(target, problem.spec, plan.block);
  const Kernel kernel = kernelOf(target, problem);
  if (problem.spec.scale == 1 && !problem.spec.addend) return kernels.emit(kernel, plan).outputs[0];
  const bool isWhole = std::equal(kernel.loops.begin(), kernel.loops.begin() + kernel.reducedLoops, plan.block.begin(),
                                  std::less_equal{});
  return isWhole ? finishedInVertex(kernels, problem, kernel, plan)
                 : finishedAfterPartials(kernels, problem, kernel, plan);
}

Problem dotProblem(const std::vector<View>& operands) {
  const View &lhs = operands[0], &rhs = operands[1];
  const std::int64_t batch = lhs->shape[0], rows = lhs->shape[1], inner = lhs->shape[2], columns = rhs->shape[2];
  Problem problem{
      reshape(rhs, {1, batch, inner, columns}), reshape(lhs, {batch, rows, inner, 1}), {1, batch, rows, columns}};
  problem.spec.strides = problem.spec.dilations = {1};
  if (operands.size() > 2) {
    const Shape& shape = operands[2]->shape;
    problem.addend = reshape(operands[2], {1, shape[0], shape[1], shape[2]});
  }
  return problem;
}

Problem convProblem(const Op& op, const std::vector<View>& operands, const Shape& result) {
  const auto grouped = [&](Shape shape, std::int64_t axis) {
    const std::int64_t groups = std::min(op.attributes.integer("groups"), shape[axis]);  // An addend may have size 1.
    shape[axis] /= groups;
    shape.insert(shape.begin() + axis, groups);
    return shape;
  };
  const auto byGroups = [&](const View& view, std::int64_t axis) { return reshape(view, grouped(view->shape, axis)); };
  Problem problem{byGroups(operands[0], 1), byGroups(operands[1], 0), grouped(result, 1)};
  problem.spec.strides = op.attributes.ints("strides");
  problem.spec.dilations = op.attributes.ints("dilations");
  if (operands.size() > 2) problem.addend = byGroups(operands[2], 1);
  dropUnreadInput(problem);
  return problem;
}

}  // namespace

View lowerContraction(KernelLowering& kernels, const Graph& graph, const Op& op, const std::vector<View>& operands,
                      Partials partials) {
  const TensorType& result = graph[op.outputs[0]].type;
  const DType dtype = graph[op.inputs[0]].type.dtype, addendType = graph[op.inputs.back()].type.dtype;
  if (operands[0]->elements() == 0 || operands[1]->elements() == 0) {
    return operands.size() > 2 ? broadcast(converted(kernels, operands[2], addendType, result.dtype), result.shape)
                               : constantView(Tensor::zeros({result.dtype, {}}), result.shape);
  }
  Problem problem = op.kind == OpKind::Dot ? dotProblem(operands) : convProblem(op, operands, result.shape);
  Contraction& spec = problem.spec;
  spec.operandType = dtype;
  spec.weightsType = graph[op.inputs[1]].type.dtype;
  // Float8 sums that stay wide are still to be scaled into float16's range.
  const bool mayBeHalf = dtype == DType::Float16 || (isFloat8(dtype) && result.dtype == DType::Float16);
  spec.partialsType = mayBeHalf && partials == Partials::Half ? DType::Float16 : accumulatorOf(dtype);
  spec.resultType = result.dtype;
  spec.scale = op.attributes.real("scale", 1);
  if (problem.addend) {
    spec.addend = {addendType, {}};
    for (const std::int64_t size : problem.addend->shape) spec.addend->repeats.push_back(size == 1);
  }
  return reshape(contract(kernels, problem), result.shape);
}

}  // namespace tilestep::emu
