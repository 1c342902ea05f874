// Two operators of a user's own: one made of simpler ops, and one with a vertex. See docs/adding-an-operator.md.

#include <tilestep/operators.h>

#include <cmath>

namespace {

using tilestep::Attributes;
using tilestep::Value;
using tilestep::Values;

Values swish(const Values& inputs, const Attributes& attributes) {
  const Value x = inputs.at(0);
  return {x * tilestep::applyOp("Sigmoid", {x * attributes.real("beta", 1)})};
}

/// Scales each row to length 1. A tile has some of the rows in float, and the reference has all of them in double.
template <class Real>
void unitRows(const tilestep::KernelCall& call) {
  const std::span<const Real> x = call.input<Real>(0);
  const std::span<Real> y = call.output<Real>(0);
  const std::size_t width = call.inputType(0).shape.back();
  for (std::size_t row = 0; row < x.size(); row += width) {
    Real squares = 0;
    for (const Real element : x.subspan(row, width)) squares += element * element;
    for (std::size_t i = row; i < row + width; ++i) y[i] = x[i] / std::sqrt(squares);
  }
}

/// A row is one worker's, which issues 3 instructions for each element and 20 more.
std::int64_t unitRowsCycles(const tilestep::VertexWork& work) {
  const std::int64_t width = work.inputs[0].shape.back(), rows = work.inputs[0].elements() / width;
  return work.workers * tilestep::ceilDiv(rows, work.workers) * (3 * width + 20);
}

Values unitRowsGradient(const Values& inputs, const Values& outputs, const Values& outputGradients,
                        const Attributes& /*attributes*/) {
  const Value x = inputs[0], y = outputs[0], dy = outputGradients[0];
  return {(dy - y * reduceSum(dy * y, {-1})) / sqrt(reduceSum(x * x, {-1}))};
}

}  // namespace

void tilestepOperators(std::vector<tilestep::Operator>& operators) {
  operators.push_back({.name = "com.example::Swish", .attributes = {"beta"}, .function = swish});
  operators.push_back(
      {.name = "com.example::UnitRows",
       .vertex = {{.wholeAxes = 1, .run = unitRows<float>, .cycles = unitRowsCycles, .reference = unitRows<double>}},
       .gradient = unitRowsGradient});
}
