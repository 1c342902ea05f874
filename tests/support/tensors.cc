#include "tests/support/tensors.h"

#include <cmath>

#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/ops/registry.h"

namespace tilestep::test {

Tensor floats(Shape shape, const std::vector<double>& values) {
  return Tensor::fromDoubles({DType::Float32, std::move(shape)}, values);
}

Tensor ints(Shape shape, const Ints& values) { return Tensor::fromInts({DType::Int32, std::move(shape)}, values); }

Tensor randomTensor(const TensorType& type, std::mt19937& random) {
  std::vector<double> values(type.elements());
  for (double& value : values) {
    const unsigned choices = type.dtype == DType::Bool ? 2 : 10;
    value = isFloat(type.dtype) ? static_cast<double>(random()) * 0x1p-31 - 1 : static_cast<double>(random() % choices);
  }
  return Tensor::fromDoubles(type, values);
}

testing::AssertionResult isClose(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return testing::AssertionFailure() << toString(actual.type()) << " is not " << toString(expected.type());
  }
  const std::vector<double> got = actual.toDoubles(), wanted = expected.toDoubles();
  double scale = 0;
  for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i] << ", in "
                                       << toString(actual);
  }
  return testing::AssertionSuccess();
}

std::vector<Tensor> interpret(const std::vector<Tensor>& arguments, const GraphBody& body) {
  Program program{.operators = ops::registered()};
  Builder builder(program, program.addGraph("test"), interp::evaluate);
  Values parameters;
  for (const Tensor& argument : arguments) parameters.push_back(builder.parameter(argument.type()));
  builder.setResults(body(builder, parameters));
  return interp::evaluate(program, builder.graphId(), arguments);
}

std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace tilestep::test
