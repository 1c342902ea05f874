#include <gmock/gmock.h>

#include <numeric>

#include "ir/ops/onnx/standard.h"
#include "tests/support/tensors.h"
#include "tilestep/check.h"
#include "tilestep/operators.h"
#include "tilestep_onnx.pb.h"

namespace tilestep {
namespace {

using test::errorOf;
using test::floats;
using testing::AllOf;
using testing::HasSubstr;
using Types = std::vector<TensorType>;

const SessionOptions eightTiles{.set = {{"tile.count", "8"}}};

/// The node "mine" takes x0, negated, and x1 and so on, and makes y0, y1 and so on.
onnx::Model modelOf(const Types& inputs, int outputs = 1) {
  tilestep_onnx::ModelProto model;
  model.set_ir_version(9);
  model.add_opset_import()->set_version(17);
  auto& graph = *model.mutable_graph();
  auto& before = *graph.add_node();
  before.set_op_type("Neg");
  before.add_input("x0");
  before.add_output("negated");
  auto& node = *graph.add_node();
  node.set_name("mine");
  node.set_domain("test");
  node.set_op_type("Op");
  for (const TensorType& input : inputs) {
    auto& info = *graph.add_input();
    info.set_name(fmt::format("x{}", node.input_size()));
    node.add_input(node.input_size() == 0 ? "negated" : info.name());
    auto& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(ops::onnxTypeOf(input.dtype)));
    auto& shape = *type.mutable_shape();
    for (const std::int64_t size : input.shape) shape.add_dim()->set_dim_value(size);
  }
  for (int i = 0; i < outputs; ++i) {
    node.add_output(fmt::format("y{}", i));
    graph.add_output()->set_name(node.output(i));
  }
  return onnx::Model::parse(model.SerializeAsString());
}

void define(CustomVertex vertex) { registerOperator({.name = "test::Op", .vertex = std::move(vertex)}); }

CustomVertex::Kernel filling(double value, bool isReference = false) {
  return [=](const KernelCall& call) {
    if (isReference) {
      std::ranges::fill(call.output<double>(0), value);
    } else {
      std::ranges::fill(call.output<float>(0), value);
    }
  };
}

std::int64_t onePerElement(const VertexWork& work) { return work.inputs[0].elements(); }

/// Each row less its mean, times a vector of weights. Its differences cancel.
template <class Real>
void centred(const KernelCall& call) {
  const auto x = call.input<Real>(0), weights = call.input<Real>(1);
  for (std::size_t row = 0; row < x.size(); row += weights.size()) {
    const auto elements = x.subspan(row, weights.size());
    const Real mean = std::accumulate(elements.begin(), elements.end(), Real{0}) / weights.size();
    for (std::size_t i = 0; i < weights.size(); ++i) call.output<Real>(0)[row + i] = (elements[i] - mean) * weights[i];
  }
}

const CustomVertex centring{
    .wholeAxes = 1, .run = centred<float>, .cycles = onePerElement, .reference = centred<double>};

TEST(VertexOperator, TheEmulatorRunsTheVertexAndTheInterpreterTheReference) {
  define({.run = filling(1), .cycles = onePerElement, .reference = filling(2, true)});
  for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 5}}) {
    const TensorType type{DType::Float32, shape};
    const Tensors inputs{{"x0", Tensor::zeros(type)}};
    EXPECT_EQ(Session(modelOf({type}), eightTiles).run(inputs).at("y0"), floats({}, {1}).broadcastTo(shape));
    EXPECT_EQ(Session(modelOf({type}), {.backend = Backend::Interpreter}).run(inputs).at("y0"),
              floats({}, {2}).broadcastTo(shape));
  }
}

TEST(VertexOperator, ThePlannerCutsByItsCostAndKeepsWholeAxes) {
  const auto showBlock = [](const KernelCall& call) {
    std::ranges::fill(call.output<float>(0), call.inputType(0).elements());
  };
  const auto elementsOnATile = [&](const std::function<std::int64_t(const VertexWork&)>& cycles) {
    define({.wholeAxes = 1, .run = showBlock, .cycles = cycles, .reference = filling(0, true)});
    Session session(modelOf({{DType::Float32, {8, 100}}}), eightTiles);
    return session.run(session.withRandomInputs()).at("y0").toDoubles()[0];
  };
  EXPECT_EQ(elementsOnATile([](const VertexWork& work) { return 1000 * onePerElement(work); }), 100);
  EXPECT_EQ(elementsOnATile([](const VertexWork& work) { return work.inputs[0].shape[0] == 4 ? 0 : 1'000'000; }), 400);
}

TEST(VertexOperator, EveryModeChargesItsCycles) {
  const auto cyclesOf = [](std::int64_t cost, bool timingOnly, bool clocked) {
    CustomVertex vertex = centring;
    vertex.cycles = [cost](const VertexWork&) { return cost; };
    define(vertex);
    SessionOptions options = eightTiles;
    options.timingOnly = timingOnly;
    options.clocked = clocked;
    Session session(modelOf({{DType::Float32, {13, 6}}, {DType::Float32, {6}}}), options);
    session.run(session.withRandomInputs());
    return session.summary()->cycles;
  };
  const auto base = cyclesOf(0, false, false);
  EXPECT_EQ(cyclesOf(0, false, true), base);
  EXPECT_EQ(cyclesOf(777, false, false), base + 777);
  EXPECT_EQ(cyclesOf(777, true, false), base + 777);
  EXPECT_EQ(cyclesOf(777, false, true), base + 777);
}

TEST(VertexOperator, OutputsMayDifferFromTheInputInWidthAndDtype) {
  const auto largest = []<class Real>(Real, const KernelCall& call) {
    const std::size_t width = call.inputType(0).shape.back();
    for (std::size_t row = 0; row < call.output<Real>(0).size(); ++row) {
      const auto elements = call.input<Real>(0).subspan(row * width, width);
      call.output<Real>(0)[row] = std::ranges::max(elements);
      call.output<std::int32_t>(1)[row] = std::ranges::max_element(elements) - elements.begin();
    }
  };
  define({.wholeAxes = 1,
          .outputTypes =
              [](const Types& inputs, const Attributes&) {
                return Types{{DType::Float16, {inputs[0].shape[0], 1}}, {DType::Int32, {inputs[0].shape[0], 1}}};
              },
          .run = std::bind_front(largest, 0.0F),
          .cycles = [](const VertexWork& work) { return 1000 * onePerElement(work); },
          .reference = std::bind_front(largest, 0.0)});
  const onnx::Model model = modelOf({{DType::Float32, {2, 3}}}, 2);
  const Tensors inputs{{"x0", floats({2, 3}, {1, -5, 2, 3, 4, -6})}}, outputs = Session(model, eightTiles).run(inputs);
  EXPECT_EQ(outputs.at("y0"), floats({2, 1}, {5, 6}).converted(DType::Float16));
  EXPECT_EQ(outputs.at("y1").toInts(), (Ints{1, 2}));
  EXPECT_FALSE(check(model, inputs, eightTiles, {.float64 = true}).firstDifference);
}

TEST(VertexOperator, CheckPassesARightVertexAndFindsAWrongOneAtItsOp) {
  for (const auto& [dtype, error] : {std::pair{DType::Float32, 1e-4F}, {DType::Float16, 1e-2F}}) {
    const onnx::Model model = modelOf({{dtype, {4, 50, 300}}, {dtype, {300}}});
    define(centring);
    const CheckResult right = check(model, {}, eightTiles, {.float64 = true});
    EXPECT_FALSE(right.firstDifference) << toString(right);
    EXPECT_THAT(right.precisionLosses.at(0).site.op, HasSubstr("'mine'"));

    CustomVertex wrong = centring;
    wrong.run = [error](const KernelCall& call) {
      centred<float>(call);
      call.output<float>(0).back() += error;
    };
    define(wrong);
    const CheckResult found = check(model, {}, eightTiles);
    ASSERT_TRUE(found.firstDifference);
    EXPECT_EQ(found.firstDifference->site.op, "Op 'mine'");

    wrong.absoluteError = 2 * error;
    define(wrong);
    EXPECT_FALSE(check(model, {}, eightTiles).firstDifference);
  }
}

TEST(VertexOperator, ItsFaultsAreErrorsAtItsOp) {
  const auto errorWith = [](const std::function<void(CustomVertex&)>& change, const Shape& second = {4}) {
    CustomVertex vertex = centring;
    change(vertex);
    define(vertex);
    return errorOf([&] { check(modelOf({{DType::Float32, {2, 4}}, {DType::Float32, second}}), {}, eightTiles); });
  };
  const auto atItsOp = [](const char* text) { return AllOf(HasSubstr("Op 'mine'"), HasSubstr(text)); };
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.run = centred<double>; }), atItsOp("takes input 0 as float64"));
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.run = [](auto& call) { call.inputType(2); }; }), atItsOp("input 2"));
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): users may throw anything.
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.run = [](auto&) { throw 1; }; }), atItsOp("`run` threw"));
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.reference = [](auto&) { throw std::range_error("far"); }; }),
              atItsOp("`reference`: far"));
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.cycles = [](auto&) { return -1; }; }), atItsOp("gives -1"));
  EXPECT_THAT(errorWith([](auto& vertex) { vertex.wholeAxes = 3; }), atItsOp("3 whole axes"));
  EXPECT_THAT(errorWith([](auto&) {}, {1, 4}), atItsOp("broadcast it first"));
  EXPECT_THAT(errorOf([] { define({}); }), HasSubstr("needs `run`, `cycles` and `reference`"));
  EXPECT_THAT(errorOf([] { registerOperator({.name = "test::Op"}); }), HasSubstr("either a function or a vertex"));
}

}  // namespace
}  // namespace tilestep
