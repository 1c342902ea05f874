#include "ir/core/composite.h"

#include <algorithm>

#include "ir/base/error.h"

namespace tilestep {

std::string heldOperandName(std::int64_t input) { return fmt::format("operand.{}", input); }

CompositeCall::CompositeCall(Builder& target, const Op& op, Values inputs, ConstantSource findConstant)
    : builder(target),
      attributes(op.attributes),
      op_(op),
      inputs_(std::move(inputs)),
      findConstant_(std::move(findConstant)) {}

bool CompositeCall::has(std::int64_t input) const {
  return input >= 0 && input < inputCount() && (inputs_[input] || attributes.has(heldOperandName(input)));
}

Value CompositeCall::input(std::int64_t index) const {
  if (!has(index)) throw Error("input {} is required", index);
  return inputs_[index] ? inputs_[index] : builder.constant(attributes.tensor(heldOperandName(index)));
}

Values CompositeCall::inputs() const {
  Values all;
  for (const std::int64_t index : range(inputCount())) all.push_back(input(index));
  return all;
}

std::optional<Tensor> CompositeCall::tryConstant(std::int64_t input) const {
  if (!has(input)) return {};
  if (!inputs_[input]) return attributes.tensor(heldOperandName(input));
  return findConstant_ ? findConstant_(input, false) : std::nullopt;
}

Tensor CompositeCall::constant(std::int64_t input) const {
  if (!has(input)) throw Error("input {} is required", input);
  std::optional<Tensor> value = tryConstant(input);
  if (!value && findConstant_) value = findConstant_(input, true);
  if (value) return *value;
  throw Error("input {} decides a shape, so it must follow from constants or from inputs that are given", input);
}

void OpTable::add(Composite composite) {
  std::vector<Composite>& versions = composites_[composite.name];
  const auto later = std::ranges::lower_bound(versions, composite.since, {}, &Composite::since);
  ensure(later == versions.end() || later->since != composite.since, "an operator is defined once for each opset");
  versions.insert(later, std::move(composite));
}

void OpTable::replace(Composite composite) {
  composites_.erase(composite.name);
  add(std::move(composite));
}

void OpTable::amend(const std::string& name, const std::function<void(Composite&)>& change) {
  std::ranges::for_each(composites_.at(name), change);
}

const Composite* OpTable::find(std::string_view name, std::int64_t version) const {
  const auto versions = composites_.find(name);
  if (versions == composites_.end()) return nullptr;
  const auto later = std::ranges::upper_bound(versions->second, version, {}, &Composite::since);
  return later == versions->second.begin() ? nullptr : &*std::prev(later);
}

const Composite& OpTable::of(const Op& op) const {
  if (const Composite* composite = find(op.composite, op.version)) return *composite;
  std::vector<std::string> others;
  for (const auto& [name, versions] : composites_) {
    if (name != op.composite) others.push_back(name);
  }
  throw Error("there is no operator '{}' in opset {}{}", op.composite, op.version, didYouMean(op.composite, others));
}

const Composite& Program::definitionOf(const Op& op) const {
  ensure(operators != nullptr, "a program with composites knows their table");
  return operators->of(op);
}

Values expand(Builder& builder, const Op& op, const Values& inputs, CompositeCall::ConstantSource findConstant) {
  Values results =
      builder.program().definitionOf(op).expand(CompositeCall(builder, op, inputs, std::move(findConstant)));
  if (results.size() < op.outputs.size()) throw Error("has {} outputs, not {}", results.size(), op.outputs.size());
  results.resize(op.outputs.size());
  return results;
}

}  // namespace tilestep
