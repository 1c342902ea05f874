// Vertices that combine elements along axes: reduce, window reduce and scan. They accumulate floats in float32.

#include <algorithm>
#include <cstring>

#include "emu/vertices/costs.h"
#include "emu/vertices/expression.h"
#include "ir/base/error.h"
#include "ir/numerics/reduce.h"

namespace tilestep::emu {
namespace {

/// Workers share out the results, and each then takes a vector an issue from memory into its accumulators. Where there
/// are too few results for that, they share out each result's elements instead and merge at the end. The set-up, in
/// which a worker decodes its list of regions, is fitted to PopLibs' reductions; the rest is assumed. Terms that
/// are `stacked` in whole arrays, as partials are, need no new pointers for each result, which leaves only its store.
VertexCost reductionCost(const Worker& worker, DType dtype, std::int64_t results, std::int64_t each,
                         bool stacked = false) {
  constexpr std::int64_t regionIssues = 60, mergeIssues = 12;
  const std::int64_t issuesPerResult = stacked ? 1 : 5;
  const Issues byResult = vectorsOf(worker, dtype, results) * (each + issuesPerResult);
  const Issues byElement = results * (vectorsOf(worker, dtype, each) + mergeIssues);
  return {supervisorCycles, regionIssues + std::min(byResult, byElement)};
}

class ReduceVertex final : public Vertex {
 public:
  ReduceVertex(Reduction reduction, FusedProgram terms) : spec_(std::move(reduction)), terms_(std::move(terms)) {}

  std::string name() const override {
    const std::string before = terms_.name();
    return fmt::format("reduce({}{}{})", nameOf(spec_.combiner), before.empty() ? "" : " of ", before);
  }
  std::int64_t flopsPerIteration() const override {
    return terms_.flopsPerElement() + (isFloat(spec_.termType) ? 1 : 0);
  }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    std::int64_t each = 1, results = 1;
    for (std::int64_t loop = 0; loop < std::ssize(block); ++loop) {
      (loop < spec_.reducedAxes ? each : results) *= block[loop];
    }
    const auto& instructions = terms_.program().instructions;
    const bool stacked = spec_.reducedAxes == 1 && spec_.loopOfAxis[0] == 0;
    if (instructions.empty()) return reductionCost(worker, vectorType(), results, each, stacked);
    // The accumulators take 16-bit terms as they are.
    const ElementwiseFunction& last = instructions.back().function;
    const bool onlyWidens = instructions.size() == 1 && last.kind == OpKind::Convert && isFloat(last.operandType) &&
                            accumulatorOf(last.operandType) == last.resultType;
    if (onlyWidens) return reductionCost(worker, last.operandType, results, each);
    const bool isFloat16 = instructions.back().rate.isFloat16 && spec_.termType == DType::Float32;
    VertexCost cost = reductionCost(worker, isFloat16 ? DType::Float16 : spec_.termType, results, each);
    cost.workerIssues += terms_.issuesInRegisters(worker, results * each);
    return cost;
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const DType wide = accumulatorOf(spec_.termType);
    std::int64_t outer = product(call.box.size) * call.tiles(), inner = 1;
    thread_local Shape block;  // Allocating one for each tile would take as long as most reductions.
    block.clear();
    for (const std::int64_t loop : spec_.loopOfAxis) block.push_back(call.box.size[loop]);
    const std::byte* values = workspace.converted(spec_.termType, terms_.evaluate(call, block, workspace), wide, outer);
    for (auto loop = spec_.loopOfAxis.rbegin(); loop != spec_.loopOfAxis.rend(); ++loop) {
      const std::int64_t size = call.box.size[*loop];
      outer /= size;
      if (*loop >= spec_.reducedAxes) {
        inner *= size;
      } else if (size > 1) {
        std::byte* const fewer = workspace.take(wide, outer * inner);
        reduceWindows(spec_.combiner, wide, values, fewer, outer, {size, size}, inner);
        values = fewer;
      }
    }
    workspace.storeOutput(call, wide, values, spec_.resultType, inner);
  }
  bool runsInGangs() const override { return true; }

 private:
  /// Bitwise instructions take 64 bits, as float ones do.
  DType vectorType() const {
    const bool isBitwise = spec_.combiner == OpKind::And || spec_.combiner == OpKind::Or;
    if (!isBitwise || bytesOf(spec_.termType) > 4) return spec_.termType;
    return bytesOf(spec_.termType) == 4 ? DType::Float32 : DType::Float16;
  }

  Reduction spec_;
  Expression terms_;
};

class WindowVertex final : public Vertex {
 public:
  WindowVertex(OpKind combiner, DType dtype, DType resultType, Ints window, Ints strides, Ints dilations)
      : combiner_(combiner),
        dtype_(dtype),
        resultType_(resultType),
        window_(std::move(window)),
        strides_(std::move(strides)),
        dilations_(std::move(dilations)) {}

  std::string name() const override { return fmt::format("pool({})", nameOf(combiner_)); }
  std::int64_t flopsPerIteration() const override { return isFloat(dtype_) ? product(window_) : 0; }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    return reductionCost(worker, dtype_, product(block), product(window_));
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const Shape& block = call.box.size;
    const auto windowsAlong = [&](std::size_t axis) {
      const std::int64_t reach = (block[axis] - 1) * strides_[axis] + (window_[axis] - 1) * dilations_[axis] + 1;
      return AxisWindows{reach, window_[axis], strides_[axis], dilations_[axis]};
    };
    std::int64_t outer = call.tiles(), inner = 1;
    for (std::size_t axis = 0; axis < block.size(); ++axis) inner *= windowsAlong(axis).length;
    const DType wide = accumulatorOf(dtype_);
    const std::byte* values = workspace.converted(dtype_, workspace.input(call, 0, dtype_, inner), wide, outer * inner);
    for (std::size_t axis = 0; axis < block.size(); outer *= block[axis++]) {
      const AxisWindows windows = windowsAlong(axis);
      inner /= windows.length;
      if (windows.length == block[axis]) continue;
      std::byte* const fewer = workspace.take(wide, outer * block[axis] * inner);
      reduceWindows(combiner_, wide, values, fewer, outer, windows, inner);
      values = fewer;
    }
    workspace.storeOutput(call, wide, values, resultType_, product(block));
  }
  bool runsInGangs() const override { return true; }

 private:
  OpKind combiner_;
  DType dtype_;
  DType resultType_;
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
  VertexCost cost(const Worker& worker, const Shape& block) const override {
    return {supervisorCycles, setUpIssues + worker.share(block[0]) * 3 * block[1]};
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

std::shared_ptr<const Vertex> reduceVertex(Reduction reduction, FusedProgram terms) {
  return std::make_shared<ReduceVertex>(std::move(reduction), std::move(terms));
}

std::shared_ptr<const Vertex> windowVertex(OpKind combiner, DType operandType, DType resultType, Ints window,
                                           Ints strides, Ints dilations) {
  return std::make_shared<WindowVertex>(combiner, operandType, resultType, std::move(window), std::move(strides),
                                        std::move(dilations));
}

std::shared_ptr<const Vertex> scanVertex(OpKind combiner, DType dtype) {
  return std::make_shared<ScanVertex>(combiner, dtype);
}

}  // namespace tilestep::emu
