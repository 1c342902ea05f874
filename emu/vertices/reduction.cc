// Vertices that combine elements along axes: reduce, window reduce and scan. They accumulate floats in float32.

#include <algorithm>
#include <cstring>

#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/base/error.h"
#include "ir/numerics/reduce.h"
#include "ir/numerics/strided_copy.h"

namespace tilestep::emu {
namespace {

/// Workers share out the results, and each then takes a vector an issue from memory into its accumulators. Where there
/// are too few results for that, they share out each result's elements instead and merge at the end. The set-up, in
/// which a worker decodes its list of regions, is fitted to PopLibs' reductions; the rest is assumed.
VertexCost reductionCost(const Target& target, DType dtype, std::int64_t results, std::int64_t each) {
  constexpr std::int64_t regionIssues = 60, issuesPerResult = 5, mergeIssues = 12;
  const std::int64_t byResult = vectorsPerWorker(target, dtype, results) * (each + issuesPerResult);
  const std::int64_t byElement = results * (vectorsPerWorker(target, dtype, each) + mergeIssues);
  return {supervisorCycles, regionIssues + std::min(byResult, byElement)};
}

class ReduceVertex final : public Vertex {
 public:
  ReduceVertex(OpKind combiner, DType operandType, DType resultType, Ints loopOfAxis, std::int64_t reducedAxes)
      : combiner_(combiner),
        operandType_(operandType),
        resultType_(resultType),
        loopOfAxis_(std::move(loopOfAxis)),
        reducedAxes_(reducedAxes) {}

  std::string name() const override { return fmt::format("reduce({})", nameOf(combiner_)); }
  std::int64_t flopsPerIteration() const override { return isFloat(operandType_) ? 1 : 0; }

  VertexCost cost(const Target& target, const Shape& block) const override {
    std::int64_t each = 1, results = 1;
    for (std::int64_t loop = 0; loop < std::ssize(block); ++loop) (loop < reducedAxes_ ? each : results) *= block[loop];
    return reductionCost(target, operandType_, results, each);
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const DType wide = accumulatorOf(operandType_);
    std::int64_t outer = product(call.box.size), inner = 1;
    const std::byte* values = workspace.converted(operandType_, call.inputs[0], wide, outer);
    for (auto loop = loopOfAxis_.rbegin(); loop != loopOfAxis_.rend(); ++loop) {
      const std::int64_t size = call.box.size[*loop];
      outer /= size;
      if (*loop >= reducedAxes_) {
        inner *= size;
      } else if (size > 1) {
        std::byte* const fewer = workspace.take(wide, outer * inner);
        reduceMiddleAxis(combiner_, wide, values, fewer, outer, size, inner);
        values = fewer;
      }
    }
    storeRounded(call, wide, values, resultType_, call.outputs[0], inner);
  }

 private:
  OpKind combiner_;
  DType operandType_;
  DType resultType_;
  Ints loopOfAxis_;
  std::int64_t reducedAxes_;
};

class WindowVertex final : public Vertex {
 public:
  WindowVertex(OpKind combiner, DType dtype, Ints window, Ints strides, Ints dilations)
      : combiner_(combiner),
        dtype_(dtype),
        window_(std::move(window)),
        strides_(std::move(strides)),
        dilations_(std::move(dilations)) {}

  std::string name() const override { return fmt::format("pool({})", nameOf(combiner_)); }
  std::int64_t flopsPerIteration() const override { return isFloat(dtype_) ? product(window_) : 0; }

  VertexCost cost(const Target& target, const Shape& block) const override {
    return reductionCost(target, dtype_, product(block), product(window_));
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const Shape& block = call.box.size;
    Shape reach = block;
    for (std::size_t axis = 0; axis < reach.size(); ++axis) {
      reach[axis] = (block[axis] - 1) * strides_[axis] + (window_[axis] - 1) * dilations_[axis] + 1;
    }
    const DType wide = accumulatorOf(dtype_);
    const std::int64_t results = product(block), taps = product(window_);
    const Ints pitch = stridesOf(reach), tapOrder = stridesOf(window_), resultOrder = stridesOf(block);
    std::vector<StridedCopy::Loop> loops(2 * block.size());
    for (std::size_t axis = 0; axis < block.size(); ++axis) {
      loops[axis] = {window_[axis], pitch[axis] * dilations_[axis], tapOrder[axis] * results};
      loops[block.size() + axis] = {block[axis], pitch[axis] * strides_[axis], resultOrder[axis]};
    }
    std::byte* const unfolded = workspace.take(wide, taps * results);
    StridedCopy(bytesOf(wide), loops).run(workspace.converted(dtype_, call.inputs[0], wide, product(reach)), unfolded);
    std::byte* const totals = workspace.take(wide, results);
    reduceMiddleAxis(combiner_, wide, unfolded, totals, 1, taps, results);
    storeRounded(call, wide, totals, dtype_, call.outputs[0], results);
  }

 private:
  OpKind combiner_;
  DType dtype_;
  Ints window_;
  Ints strides_;
  Ints dilations_;
};

class ScanVertex final : public Vertex {
 public:
  ScanVertex(OpKind combiner, DType dtype) : combiner_(combiner), dtype_(dtype) {}

  std::string name() const override { return fmt::format("scan({})", nameOf(combiner_)); }
  std::int64_t flopsPerIteration() const override { return isFloat(dtype_) ? 1 : 0; }

  /// A row is one worker's: a load, a combine and a store for each element.
  VertexCost cost(const Target& target, const Shape& block) const override {
    return {supervisorCycles, setUpIssues + ceilDiv(block[0], target.tile.workers) * 3 * block[1]};
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const DType wide = accumulatorOf(dtype_);
    const std::int64_t length = call.box.size[1], count = product(call.box.size), width = bytesOf(wide);
    std::byte* const prefixes = workspace.take(wide, count);
    std::memcpy(prefixes, workspace.converted(dtype_, call.inputs[0], wide, count), count * width);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i % length > 0) combineInto(combiner_, wide, prefixes + i * width, prefixes + (i - 1) * width, 1);
    }
    storeRounded(call, wide, prefixes, dtype_, call.outputs[0], count);
  }

 private:
  OpKind combiner_;
  DType dtype_;
};

}  // namespace

std::shared_ptr<const Vertex> reduceVertex(OpKind combiner, DType operandType, DType resultType, Ints loopOfAxis,
                                           std::int64_t reducedAxes) {
  return std::make_shared<ReduceVertex>(combiner, operandType, resultType, std::move(loopOfAxis), reducedAxes);
}

std::shared_ptr<const Vertex> windowVertex(OpKind combiner, DType dtype, Ints window, Ints strides, Ints dilations) {
  return std::make_shared<WindowVertex>(combiner, dtype, std::move(window), std::move(strides), std::move(dilations));
}

std::shared_ptr<const Vertex> scanVertex(OpKind combiner, DType dtype) {
  return std::make_shared<ScanVertex>(combiner, dtype);
}

}  // namespace tilestep::emu
