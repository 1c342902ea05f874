#include "tests/ir/passes/finite_differences.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"
#include "ir/passes/training/autodiff.h"

namespace tilestep::test {
namespace {

bool isVaried(const Tensor& tensor) { return tensor.dtype() == DType::Float64; }

GraphId addGraphOf(Program& program, const std::vector<Tensor>& arguments, const GraphBody& body) {
  Builder builder(program, program.addGraph("test"), interp::evaluate);
  Values parameters;
  for (const Tensor& argument : arguments) parameters.push_back(builder.parameter(argument.type()));
  builder.setResults(body(builder, parameters));
  return builder.graphId();
}

double weightedSum(const std::vector<Tensor>& results, const std::vector<Tensor>& weights) {
  double sum = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!isVaried(results[i])) continue;
    const std::vector<double> values = results[i].toDoubles(), factors = weights[i].toDoubles();
    sum = std::inner_product(values.begin(), values.end(), factors.begin(), sum);
  }
  return sum;
}

}  // namespace

Tensor spread(const Shape& shape, double low, double high) {
  std::vector<double> values(product(shape));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = low + (high - low) * (static_cast<double>(i) + 0.37) / static_cast<double>(values.size());
  }
  std::mt19937 random(values.size() + std::lround(100 * (high - low)));
  std::ranges::shuffle(values, random);
  return Tensor::fromDoubles({DType::Float64, shape}, values);
}

std::vector<Tensor> gradientsOf(const std::vector<Tensor>& arguments, const GraphBody& body,
                                const std::vector<Tensor>& weights) {
  Program program{.operators = ops::registered()};
  const GraphId forward = addGraphOf(program, arguments, body);
  const GraphId backward = addGraphOf(program, arguments, [&](Builder& builder, const Values& parameters) {
    Values seeds;
    for (const Tensor& weight : weights) seeds.push_back(isVaried(weight) ? builder.constant(weight) : Value{});
    std::vector<bool> wanted;
    for (const Tensor& argument : arguments) wanted.push_back(isVaried(argument));
    Values gradients =
        passes::backpropagate(builder, program[forward], parameters, builder.call(forward, parameters), seeds, wanted);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i]) gradients[i] = fullLike(parameters[i], 0);
    }
    return gradients;
  });
  removeDeadOps(program, backward);
  verify(program);
  return interp::evaluate(program, backward, arguments);
}

testing::AssertionResult matchesFiniteDifferences(const std::vector<Tensor>& arguments, const GraphBody& body) {
  constexpr double step = 1e-6, tolerance = 1e-6;
  Program program{.operators = ops::registered()};
  const GraphId forward = addGraphOf(program, arguments, body);
  decompose(program, {forward});
  std::vector<Tensor> weights;
  for (const Tensor& result : interp::evaluate(program, forward, arguments)) {
    weights.push_back(isVaried(result) ? spread(result.shape(), 0.5, 2) : result);
  }
  const std::vector<Tensor> gradients = gradientsOf(arguments, body, weights);

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!isVaried(arguments[i])) continue;
    const std::vector<double> found = gradients[i].toDoubles();
    for (std::size_t element = 0; element < found.size(); ++element) {
      const auto shiftedBy = [&](double shift) {
        std::vector<double> values = arguments[i].toDoubles();
        values[element] += shift;
        std::vector<Tensor> shifted = arguments;
        shifted[i] = Tensor::fromDoubles(arguments[i].type(), values);
        return weightedSum(interp::evaluate(program, forward, shifted), weights);
      };
      const double expected = (shiftedBy(step) - shiftedBy(-step)) / (2 * step);
      if (std::abs(found[element] - expected) <= tolerance * (1 + std::abs(expected))) continue;
      return testing::AssertionFailure() << "element " << element << " of argument " << i << " has the gradient "
                                         << found[element] << ", not " << expected;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tilestep::test
