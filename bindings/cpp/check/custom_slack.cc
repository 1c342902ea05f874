// The rule for a user's vertex. Its steps are hidden, so it is held to what its reference makes of nearby operands.

#include "bindings/cpp/check/slack_rules.h"
#include "ir/base/error.h"
#include "ir/core/custom_op.h"
#include "ir/numerics/scalar_functions.h"

namespace tilestep {
namespace {

using Tensors = std::vector<Tensor>;

/// Trial 0 moves all elements up, and trial 1 away from zero. The others go at random, so that no sum cancels in all.
constexpr std::uint32_t trials = 5;

Tensor moved(const Tensor& x, const Tensor& reach, std::uint32_t trial, std::uint32_t operand) {
  std::uint32_t index = 0;
  Tensor result = Tensor::uninitialized(x.type());
  for (double& element : result.as<double>()) {
    const double value = x.as<double>()[index], by = reach.as<double>()[index];
    const bool isUp = trial == 0 || (trial == 1 ? value >= 0 : scalar::randomBits(index, trial, operand) % 2 == 0);
    element = std::isfinite(value) ? value + (isUp ? by : -by) : value;
    ++index;
  }
  return result;
}

/// How far an operand's elements are moved: by their slack, and by the roundings of a sum along the whole axes.
Tensor reachOf(const Application& call, const CustomOp& custom, std::size_t operand) {
  const Shape& shape = call.operands[operand].value.shape();
  const auto terms = static_cast<double>(product({shape.begin() + custom.cutAxesOf(shape), shape.end()}));
  const double share = std::sqrt(terms) * call.roundoffOf(coarser(accumulatorOf(call.dtypeOf(operand)), call.working));
  return mapped([share](double x, double slack) { return margin * combined(slack, share * std::abs(x)); },
                call.real(operand), call.slack(operand));
}

bool hasOpenOperand(const Application& call) {
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    const double most = isFloat(call.dtypeOf(i)) ? std::numeric_limits<double>::max() : 0;
    const Tensor slack = call.slack(i);
    if (std::ranges::any_of(slack.as<double>(), [most](double each) { return each > most; })) return true;
  }
  return false;
}

/// The most that each result changes when one float operand is moved, summed in squares over the operands.
Tensors sensitivity(const Application& call, const CustomOp& custom, const CustomOp::Types& types) {
  Tensors operands;
  for (const Estimate& operand : call.operands) operands.push_back(operand.value);
  const Tensors centre = custom.reference(operands, types);
  const Tensor none = Tensor::zeros({DType::Float64, call.type.shape});
  Tensors total(types.size(), none);
  for (std::uint32_t i = 0; i < operands.size(); ++i) {
    if (!isFloat(call.dtypeOf(i))) continue;
    const Tensor x = call.real(i), reach = reachOf(call, custom, i);
    Tensors most(types.size(), none), nearby = operands;
    for (std::uint32_t trial = 0; trial < trials; ++trial) {
      nearby[i] = moved(x, reach, trial, i);
      Tensors results;
      try {
        results = custom.reference(nearby, types);
      } catch (const Error&) {  // The move left the operator's domain, and so says nothing.
        continue;
      }
      const auto widen = [](double sofar, double y, double other) {
        return std::isfinite(other) ? std::fmax(sofar, std::abs(other - y) / margin) : sofar;
      };
      for (std::size_t k = 0; k < types.size(); ++k) {
        most[k] = mapped(widen, most[k], centre[k].converted(DType::Float64), results[k].converted(DType::Float64));
      }
    }
    for (std::size_t k = 0; k < types.size(); ++k) total[k] = combined(total[k], most[k]);
  }
  return total;
}

}  // namespace

Tensors customSlack(const Application& call, const interp::Visit& at) {
  const CustomOp custom(at.program, at.op);
  const CustomOp::Types types = at.graph.typesOf(at.op.outputs);
  if (hasOpenOperand(call)) {
    return {types.size(), Tensor::scalar(DType::Float64, unbounded).broadcastTo(call.type.shape)};
  }
  Tensors slacks = sensitivity(call, custom, types);
  const Shape& shape = call.type.shape;
  const auto terms = static_cast<double>(product({shape.begin() + custom.cutAxesOf(shape), shape.end()}));
  for (std::size_t k = 0; k < types.size(); ++k) {
    const DType dtype = types[k].dtype;
    if (!isFloat(dtype)) continue;
    const double share = call.roundoffOf(coarser(dtype, call.working)) +
                         (std::sqrt(terms) + 1) * call.roundoffOf(coarser(accumulatorOf(dtype), call.working));
    const double floor = underflowErrorOf(dtype) + custom.vertex().absoluteError / margin;
    slacks[k] = mapped([=](double y, double slack) { return combined(slack, share * std::abs(y) + floor); },
                       call.result(k), slacks[k]);
  }
  return slacks;
}

}  // namespace tilestep
