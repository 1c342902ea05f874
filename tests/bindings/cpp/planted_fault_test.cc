#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "bindings/cpp/check/referee.h"
#include "bindings/cpp/session_options.h"
#include "emu/machine/hardware.h"
#include "tests/support/tensors.h"
#include "tilestep_onnx.pb.h"

namespace tilestep {
namespace {

constexpr int opCount = 50;
constexpr std::int64_t width = 16;

/// Ops "op0" to "op49": a MatMul by a random matrix, then one of a few activations, over and over.
onnx::Model chainModel() {
  tilestep_onnx::ModelProto model;
  model.set_ir_version(9);
  model.add_opset_import()->set_version(17);
  auto& graph = *model.mutable_graph();
  for (const auto& [name, info] : {std::pair{0, graph.add_input()}, {opCount, graph.add_output()}}) {
    info->set_name(fmt::format("v{}", name));
    auto& type = *info->mutable_type()->mutable_tensor_type();
    type.set_elem_type(tilestep_onnx::TensorProto::FLOAT);
    for (int axis = 0; axis < 2; ++axis) type.mutable_shape()->add_dim()->set_dim_value(width);
  }

  std::mt19937 random(1);
  const std::array activations{"Tanh", "Softmax", "Relu", "LpNormalization", "Sigmoid"};
  for (int i = 0; i < opCount; ++i) {
    auto& node = *graph.add_node();
    node.set_name(fmt::format("op{}", i));
    node.set_op_type(i % 2 == 0 ? "MatMul" : activations[i / 2 % activations.size()]);
    node.add_input(fmt::format("v{}", i));
    node.add_output(fmt::format("v{}", i + 1));
    if (i % 2 != 0) continue;
    auto& weights = *graph.add_initializer();
    weights.set_name(fmt::format("w{}", i));
    weights.set_data_type(tilestep_onnx::TensorProto::FLOAT);
    for (int axis = 0; axis < 2; ++axis) weights.add_dims(width);
    const Tensor values = test::randomTensor({DType::Float32, {width, width}}, random);
    weights.set_raw_data(values.data(), values.bytes().size());
    node.add_input(weights.name());
  }
  return onnx::Model::parse(model.SerializeAsString());
}

/// Makes the first tile's vertex, in the op's last compute set, give a first result that is 0.01 too large.
void plantFault(emu::Emulator& emulator, const std::string& opName) {
  const emu::DeviceProgram& device = emulator.deviceProgram();
  const emu::Step* victim = nullptr;
  for (const emu::Step& step : device.steps) {
    if (step.as<emu::ComputeSet>() != nullptr &&
        emulator.staticProgram().operations.at(step.operation).name == opName) {
      victim = &step;
    }
  }
  ASSERT_NE(victim, nullptr);
  emulator.hardware().faults.afterCompute = [&device, victim](const emu::Step& step, std::int64_t,
                                                              const emu::SramWindow& sram) {
    if (&step != victim) return;
    const emu::Buffer& output = device.buffers[step.as<emu::ComputeSet>()->outputs.front().index];
    std::byte* address = sram.at(output.tiles.first, output.address);
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    value += 0.01F;
    std::memcpy(address, &value, sizeof value);
  };
}

TEST(Check, AFaultInOneVertexIsReportedAtItsOpAndAtNoOther) {
  const onnx::Model model = chainModel();
  const SessionOptions options{.set = {{"tile.count", "8"}}};
  ExecutionOptions execution = executionOptionsOf(options, model);
  execution.emulator.observable = true;
  const ModelStep step(model, options, execution.target, {});
  Executable executable(step.step().program, execution);
  const Tensors inputs = step.withRandomInputs({});
  const Referee referee(step, inputs);
  EXPECT_FALSE(referee.judge(Recording(step, executable, inputs)).firstDifference);

  for (int i = 0; i < opCount; ++i) {
    const std::string name = fmt::format("op{}", i);
    SCOPED_TRACE(name);
    plantFault(*executable.emulator(), name);
    const CheckResult result = referee.judge(Recording(step, executable, inputs));
    ASSERT_TRUE(result.firstDifference);
    EXPECT_THAT(result.firstDifference->site.op, testing::HasSubstr("'" + name + "'"));
    EXPECT_NEAR(result.firstDifference->own.absolute, 0.01, 1e-5);
    EXPECT_EQ(std::ranges::count_if(result.values, [](const ValueCheck& value) { return value.own.mismatches > 0; }),
              1);
  }
}

}  // namespace
}  // namespace tilestep
