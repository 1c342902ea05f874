// layer.onnx computes y = Relu(MatMul(x, w)), for x of float32[rows,2] and w = [[1, -1], [2, 0.5]].
// operators.onnx computes y = UnitRows(Swish(x)), for x of float32[64,8].

#include <tilestep/check.h>
#include <tilestep/gtest.h>
#include <tilestep/operators.h>
#include <tilestep/session.h>

namespace {

using tilestep::Tensor;

const tilestep::SessionOptions fourTiles{.set = {{"tile.count", "4"}}};

Tensor twoByTwo(const std::vector<double>& values) {
  return Tensor::fromDoubles({tilestep::DType::Float32, {2, 2}}, values);
}

TEST(Layer, GivesTheRightValuesWithinItsBudget) {
  tilestep::Session session("layer.onnx", fourTiles);
  const tilestep::Tensors outputs = session.run({{"x", twoByTwo({1, 2, 0.5, 4})}});
  EXPECT_THAT(outputs.at("y"), tilestep::TensorNear(twoByTwo({5, 0, 8.5, 1.5})));
  EXPECT_LT(session.summary()->cycles, 100'000);
}

TEST(Layer, AgreesWithTheInterpreterOpByOp) {
  const auto model = tilestep::onnx::Model::load("layer.onnx");
  const tilestep::CheckResult result = tilestep::check(model, {{"x", twoByTwo({1, 2, 3, 4})}}, fourTiles);
  EXPECT_FALSE(result.firstDifference) << toString(result);
}

TEST(OwnOperators, TheVertexAgreesWithItsReference) {
  std::vector<tilestep::Operator> operators;
  tilestepOperators(operators);
  for (const tilestep::Operator& each : operators) tilestep::registerOperator(each);
  const tilestep::CheckResult result = tilestep::check(tilestep::onnx::Model::load("operators.onnx"), {}, fourTiles);
  EXPECT_FALSE(result.firstDifference) << toString(result);
}

}  // namespace
