#include "emu/lower/primitives/custom.h"

#include "emu/lower/planner/block_search.h"
#include "emu/vertices/custom.h"

namespace tilestep::emu {

std::vector<View> lowerCustom(KernelLowering& kernels, const Program& program, const Graph& graph, const Op& op,
                              const std::vector<View>& operands) {
  const CustomOp custom(program, op);
  const std::vector<TensorType> inputs = graph.typesOf(op.inputs), outputs = graph.typesOf(op.outputs);
  Kernel kernel{
      .key = "custom", .loops = outputs[0].shape, .vertex = customVertex(custom, describe(op), inputs, outputs)};
  kernel.grains.assign(custom.cutAxesOf(kernel.loops), 1);
  kernel.grains.resize(kernel.loops.size(), wholeLoop);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Shape& shape = inputs[i].shape;
    Access access = Access::byLoops(range(custom.cutAxesOf(shape)));
    while (access.axes.size() < shape.size()) access.axes.push_back({.halo = shape[access.axes.size()] - 1});
    kernel.inputs.push_back({operands[i], std::move(access)});
    kernel.key += fmt::format(" {}", inputs[i]);
  }
  for (const TensorType& output : outputs) kernel.outputBytes.push_back(bytesOf(output.dtype));
  for (const auto& [name, value] : op.attributes.entries()) kernel.key += fmt::format(" {}={}", name, toString(value));
  return kernels.emit(kernel).outputs;
}

}  // namespace tilestep::emu
