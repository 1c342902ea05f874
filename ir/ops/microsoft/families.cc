#include "ir/ops/microsoft/families.h"

#include "ir/ops/domains.h"

namespace tilestep::ops {

void addMicrosoftOps(OpTable& table) {
  microsoft::addAttention(table);
  microsoft::addBlockQuantized(table);
  microsoft::addFused(table);
  microsoft::addNormalization(table);
  microsoft::addQuantized(table);
}

namespace microsoft {

Values standardResults(const CompositeCall& call, std::string name, Values inputs, Attributes attributes,
                       std::int64_t outputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  return call.builder.composite(std::move(name), newestOpset, inputs, std::move(attributes), outputs);
}

Value plusOptional(const CompositeCall& call, Value x, std::int64_t operand) {
  return call.has(operand) ? widen(x) + widen(call.input(operand)) : widen(x);
}

Attributes attributesBut(const CompositeCall& call, std::initializer_list<std::string_view> left) {
  Attributes attributes = call.attributes;
  for (const std::string_view name : left) attributes.erase(name);
  return attributes;
}

void refuseOperand(const CompositeCall& call, std::int64_t operand, std::string_view name) {
  if (call.has(operand)) throw Error("the input {} is not supported; export the model without it", name);
}

void refuseAttribute(const CompositeCall& call, std::string_view name) {
  if (call.attributes.flag(name)) throw Error("{} is not supported; export the model without it", name);
}

Value dequantized(const CompositeCall& call, std::int64_t operand, std::int64_t scale, std::int64_t zeroPoint) {
  return standard(call, "DequantizeLinear", {call.input(operand), call.input(scale), optional(call, zeroPoint)},
                  {{"axis", -1}});
}

}  // namespace microsoft
}  // namespace tilestep::ops
