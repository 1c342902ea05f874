#include "bindings/cpp/check/estimate.h"

#include "bindings/cpp/check/slack_rules.h"
#include "interp/evaluation.h"

namespace tilestep {
namespace {

std::vector<Tensor> valuesIn(const std::vector<Estimate>& estimates) {
  std::vector<Tensor> values;
  for (const Estimate& estimate : estimates) values.push_back(estimate.value);
  return values;
}

/// A NaN is certain, and so is an infinity unless the number behind it only just overflowed.
Tensor settled(const Application& call, std::size_t index, const Tensor& slack) {
  const bool overflows = isArithmeticFloat(call.type.dtype) && !call.leeway.skipsRoundings;
  const double largest = overflows ? largestOf(call.type.dtype) : unbounded;
  const auto settle = [largest](double result, double given) {
    if (!std::isfinite(result) || std::abs(result) - margin * given > largest) return 0.0;
    return std::isnan(given) ? unbounded : given;
  };
  return mapped(settle, call.result(index), slack);
}

}  // namespace

Application::Application(const interp::Visit& at, const std::vector<Estimate>& given, const Leeway& allowed,
                         const std::vector<Tensor>& results)
    : op(at.op), operands(given), leeway(allowed), type(at.graph[op.outputs[0]].type), at_(at), results_(results) {
  for (std::size_t i = 0; leeway.isForeign && i < operands.size(); ++i) {
    working = coarser(working, operands[i].working);
    if (isArithmeticFloat(dtypeOf(i))) working = coarser(working, dtypeOf(i));
  }
}

DType Application::dtypeOf(std::size_t operand) const {
  return at_.graph[op.inputs[isCollective(op.kind) ? 0 : operand]].type.dtype;
}

bool Application::hasExactOperands() const {
  return std::ranges::none_of(operands, [](const Estimate& operand) { return operand.slack.has_value(); });
}

Tensor Application::slack(std::size_t operand) const {
  const Estimate& given = operands[operand];
  return given.slack ? *given.slack : Tensor::zeros({DType::Float64, given.value.shape()});
}

const Tensor& Application::result(std::size_t index) const {
  if (reals_.empty()) {
    for (const Tensor& value : results_) reals_.push_back(value.converted(DType::Float64));
    const auto isInfinite = [](double value) { return std::isinf(value); };
    if (results_[0].dtype() == DType::Float16 && std::ranges::any_of(reals_[0].as<double>(), isInfinite)) {
      reals_ = computeInFloat64(at_, valuesIn(operands));
      for (Tensor& value : reals_) value = value.converted(DType::Float64);
    }
  }
  return reals_[index];
}

double Application::roundoffOf(DType dtype) const {
  return epsilonOf(dtype) * (leeway.stochasticRounding && dtype == DType::Float16 ? 1 : 0.5);
}

Tensor Application::rounded(const std::optional<Tensor>& inherited, double count, std::size_t index) const {
  const double share = count * roundoffOf(coarser(type.dtype, working)), floor = underflowErrorOf(type.dtype);
  const bool canUnderflow = op.kind != OpKind::Add && op.kind != OpKind::Sub;
  const auto own = [=](double y) { return y != 0 || canUnderflow ? share * std::abs(y) + floor : 0; };
  if (!inherited) return mapped(own, result(index));
  return mapped([own](double y, double slack) { return combined(slack, own(y)); }, result(index), *inherited);
}

Tensor shifted(const Tensor& x, const Tensor& slack, double direction) {
  const double reach = direction * margin;
  return mapped([reach](double value, double by) { return std::isfinite(value) ? value + reach * by : value; }, x,
                slack);
}

Tensor slackBetween(const Tensor& result, const Tensor& lower, const Tensor& upper) {
  // One end may lie outside a function's domain, and then says nothing.
  const auto between = [](double y, double low, double high) {
    return std::fmax(std::abs(low - y), std::abs(high - y)) / margin;
  };
  return mapped(between, result, lower.converted(DType::Float64), upper.converted(DType::Float64));
}

std::vector<Tensor> valuesOf(const interp::Visit& at, const std::vector<Tensor>& operands, const Leeway& leeway) {
  if (leeway.skipsRoundings) return computeInFloat64(at, operands);
  return interp::compute(at, operands);
}

std::vector<Estimate> estimate(const interp::Visit& at, const std::vector<Estimate>& operands, const Leeway& leeway) {
  const std::vector<Tensor> values = valuesOf(at, valuesIn(operands), leeway);
  const Application call(at, operands, leeway, values);
  std::vector<Estimate> results;
  for (const Tensor& value : values) results.push_back({.value = value, .working = call.working});
  if (values[0].elements() == 0) return results;

  if (isElementwise(at.op.kind)) {
    if (const std::optional<Tensor> slack = elementwiseSlack(call)) results[0].slack = settled(call, 0, *slack);
    if (leeway.isForeign && call.isStep()) results[0].terms = termsOf(call);
    return results;
  }
  const std::vector<Tensor> slacks = at.op.kind == OpKind::Custom ? customSlack(call, at) : structuredSlack(call);
  const bool onlyMoves = isMovement(at.op.kind) || at.op.kind == OpKind::Copy;
  for (std::size_t i = 0; i < slacks.size(); ++i) {
    results[i].slack = onlyMoves ? slacks[i] : settled(call, i, slacks[i]);
  }
  return results;
}

Estimate estimateOfTable(const Tensor& table) {
  Estimate estimate{table};
  const std::vector<double> entries = table.toDoubles();
  if (std::ranges::all_of(entries, [](double entry) { return entry == std::trunc(entry); })) return estimate;
  // The entries follow from positions, which are rounded: in the table, or in an image that may be far larger.
  constexpr std::int64_t largeImage = 4096;
  const double length = static_cast<double>(std::max(std::ranges::max(table.shape()), largeImage));
  const double slack = epsilonOf(accumulatorOf(table.dtype())) / 2 * length / margin * largestMagnitude(entries);
  estimate.slack = Tensor::scalar(DType::Float64, slack).broadcastTo(table.shape());
  addRounding(estimate, table.dtype());
  return estimate;
}

void addRounding(Estimate& estimate, DType dtype) {
  const double share = epsilonOf(dtype) / 2, floor = underflowErrorOf(dtype);
  const auto rounding = [=](double value) { return std::isfinite(value) ? share * std::abs(value) + floor : 0; };
  estimate.slack = combined(estimate.slack, mapped(rounding, estimate.value.converted(DType::Float64)));
}

}  // namespace tilestep
