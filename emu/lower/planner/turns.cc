// The part of KernelLowering that does an op in turns. Each is the same kernel on slices of the operands.

#include <algorithm>

#include "emu/lower/planner/kernel_lowering.h"

namespace tilestep::emu {
namespace {

Kernel partOf(Kernel kernel, const Box& box) {
  kernel.loops = box.size;
  for (auto& [view, access] : kernel.inputs) {
    Box read;
    for (const AxisAccess& axis : access.axes) {
      read.start.push_back(axis.start(box.start));
      read.size.push_back(axis.reach(box.size));
    }
    view = slice(view, read.start, read.size, Ints(access.axes.size(), 1));
  }
  // Later turns read the operands again, and no turn sees the whole of a value.
  kernel.expendable.clear();
  kernel.taps.clear();
  return kernel;
}

/// A view with many nodes gets copied, to stop it growing. The pieces of one result are no reason for that.
View asOneNode(const View& pieces) {
  ViewNode node = *pieces;
  node.nodes = 1;
  return std::make_shared<const ViewNode>(std::move(node));
}

Shape clipped(Shape block, const Shape& loops) {
  for (std::size_t loop = 0; loop < block.size(); ++loop) block[loop] = std::min(block[loop], loops[loop]);
  return block;
}

}  // namespace

std::vector<View> KernelLowering::emitTurns(const Kernel& kernel, const Plan& plan, Box box, std::int64_t loop) {
  if (loop == std::ssize(kernel.loops)) return emitTermsInTurns(kernel, plan, std::move(box));
  std::vector<std::vector<View>> pieces(kernel.outputBytes.size());
  for (; box.start[loop] < kernel.loops[loop]; box.start[loop] += plan.turn[loop]) {
    box.size[loop] = std::min(plan.turn[loop], kernel.loops[loop] - box.start[loop]);
    const std::vector<View> outputs = emitTurns(kernel, plan, box, loop + 1);
    for (std::size_t i = 0; i < outputs.size(); ++i) pieces[i].push_back(outputs[i]);
  }
  std::vector<View> outputs;
  for (std::vector<View>& each : pieces) {
    outputs.push_back(asOneNode(concat(std::move(each), loop - kernel.reducedLoops)));
  }
  return outputs;
}

std::vector<View> KernelLowering::emitTermsInTurns(const Kernel& kernel, const Plan& plan, Box box) {
  Ints counts, turn(kernel.reducedLoops, 0);
  for (const std::int64_t loop : range(kernel.reducedLoops)) counts.push_back(ceilDiv(box.size[loop], plan.turn[loop]));
  if (product(counts) == 1) return emitTurn(partOf(kernel, box), clipped(plan.block, box.size), box.start).outputs;

  std::vector<View> partials;
  do {
    for (const std::int64_t loop : range(kernel.reducedLoops)) {
      box.start[loop] = turn[loop] * plan.turn[loop];
      box.size[loop] = std::min(plan.turn[loop], kernel.loops[loop] - box.start[loop]);
    }
    const View partial = emitTurn(partOf(kernel, box), clipped(plan.block, box.size), box.start, false).outputs[0];
    Shape stacked = partial->shape;
    stacked.insert(stacked.begin(), 1);
    partials.push_back(reshape(partial, stacked));
  } while (nextIndex(turn, counts));
  return emit(kernel.combination.kernelOver(concat(std::move(partials), 0), true)).outputs;
}

}  // namespace tilestep::emu
