#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "bindings/cpp/check/subject.h"
#include "bindings/cpp/compile.h"
#include "bindings/cpp/session_options.h"
#include "emu/machine/hardware.h"
#include "ir/core/emit.h"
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

/// The last compute set of an op in one phase.
const emu::Step* stepOf(const emu::Emulator& emulator, const std::string& opName, std::string_view phase = "forward") {
  const emu::Step* found = nullptr;
  for (const emu::Step& step : emulator.deviceProgram().steps) {
    if (step.as<emu::ComputeSet>() == nullptr) continue;
    const traces::Operation& op = emulator.staticProgram().operations.at(step.operation);
    if (op.name == opName && op.phase == phase) found = &step;
  }
  return found;
}

/// Makes the first tile's vertex give a first result that is too large by `error`.
void plantFault(emu::Emulator& emulator, const emu::Step* victim, float error) {
  ASSERT_NE(victim, nullptr);
  emulator.hardware().faults.afterCompute = [&device = emulator.deviceProgram(), victim, error](
                                                const emu::Step& step, std::int64_t, const emu::SramWindow& sram) {
    if (&step != victim) return;
    const emu::Buffer& output = device.buffers[step.as<emu::ComputeSet>()->outputs.front().index];
    std::byte* address = sram.at(output.tiles.first, output.address);
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    value += error;
    std::memcpy(address, &value, sizeof value);
  };
}

TEST(Check, AFaultInOneVertexIsReportedAtItsOpAndAtNoOther) {
  const onnx::Model model = chainModel();
  const SessionOptions options{.backend = Backend::Check, .set = {{"tile.count", "8"}}};
  const ExecutionOptions execution = executionOptionsOf(options, model);
  const Trial trial(ModelStep(model, options, execution.target, {}), {});
  Executable executable(trial.step.step().program, execution);
  const auto check = [&] {
    Referee referee(trial.reference, "main", Referee::offerOf(trial.reference, "main", executable.probeCounts("main")),
                    {}, interp::Memory(trial.reference.program()));
    HostArrays inputs = trial.step.feed(trial.inputs);
    executable.run("main", referee.watching(inputs.hooks({.store = [](StreamId, std::int64_t, const Tensor&) {}})));
    referee.conclude();
    return referee.findings().result();
  };
  EXPECT_FALSE(check().firstDifference);

  for (int i = 0; i < opCount; ++i) {
    const std::string name = fmt::format("op{}", i);
    SCOPED_TRACE(name);
    plantFault(*executable.emulator(), stepOf(*executable.emulator(), name), 1e-4F);
    const CheckResult result = check();
    ASSERT_TRUE(result.firstDifference);
    EXPECT_THAT(result.firstDifference->site.op, testing::HasSubstr("'" + name + "'"));
    EXPECT_NEAR(result.firstDifference->own.absolute, 1e-4, 1e-5);
    EXPECT_EQ(std::ranges::count_if(result.values, [](const ValueCheck& value) { return value.own.mismatches > 0; }),
              1);
  }
}

/// Two layers, "first" and "second", with the weights "first.w" and "second.w", pipelined over two IPUs.
passes::Step trainingStep() {
  Program program;
  Builder builder(program, program.addGraph("forward"));
  std::mt19937 random(2);
  const TensorType type{DType::Float32, {width, width}};
  Value x = builder.parameter(type, "x");
  for (const std::int64_t stage : range(2)) {
    const std::string name = stage == 0 ? "first" : "second";
    builder.context = {.ipu = stage, .stage = stage, .origin = {"Dense", name}};
    x = tanh(matmul(x, builder.read(program.add(Variable{name + ".w", type, test::randomTensor(type, random)}))));
  }
  builder.context.origin = {"Loss", "loss"};
  reduceSum(x, {0, 1}, false).named("loss");
  passes::Optimizer sgd{.defaults = {{"learningRate", {0.1}}, {"lossScaling", {1}}}};
  for (const char* unused : {"momentum", "dampening", "weightDecay", "nesterov"}) sgd.defaults[unused] = {0};
  return compile({program,
                  builder.graphId(),
                  {.innerBatches = 4,
                   .anchors = {{"loss"}},
                   .sharding = passes::Sharding::Manual,
                   .pipelining = passes::Pipelining::Explicit,
                   .training = passes::Training{"loss", sgd}}},
                 {});
}

TEST(Check, AFaultInTrainingIsReportedInItsPhaseAndAtItsOp) {
  const passes::Step step = trainingStep();
  ExecutionOptions options{.run = {.backend = Backend::Check}, .target = emu::loadTarget("mk2")};
  options.target.tile.count = 4;
  Executable executable(step.program, options, step.reference);
  std::mt19937 random(3);
  const RunHooks hooks{
      .load = [&](StreamId stream, std::int64_t) { return test::randomTensor(step.program[stream].type, random); },
      .store = [](StreamId, std::int64_t, const Tensor&) {}};
  const auto outcome = [&] { return test::errorOf([&] { executable.run("main", hooks); }); };
  EXPECT_EQ(outcome(), "");

  for (const auto& [name, phase, blamed] : {std::array{"second", "forward", "in Dense 'second'"},
                                            {"first", "backward", "in the gradient of Dense 'first'"},
                                            {"second.w", "update", "VarUpdate 'second.w'"}}) {
    plantFault(*executable.emulator(), stepOf(*executable.emulator(), name, phase), 1e-3F);
    EXPECT_THAT(outcome(), testing::HasSubstr(blamed));
  }
}

}  // namespace
}  // namespace tilestep
