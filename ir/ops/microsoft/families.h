#pragma once

// ONNX Runtime's own operators. Most are a few of ONNX's.

#include "ir/ops/definition.h"

namespace tilestep::ops::microsoft {

/// Each adds the operators of the file of that name.
void addAttention(OpTable& table);
void addBlockQuantized(OpTable& table);
void addFused(OpTable& table);
void addNormalization(OpTable& table);
void addQuantized(OpTable& table);

/// Uses one of ONNX's operators, as the newest opset has it. Operands that are unset are omitted.
Values standardResults(const CompositeCall& call, std::string name, Values inputs, Attributes attributes,
                       std::int64_t outputs);
inline Value standard(const CompositeCall& call, std::string name, Values inputs, Attributes attributes = {}) {
  return standardResults(call, std::move(name), std::move(inputs), std::move(attributes), 1).front();
}

/// Unset if it is omitted.
inline Value optional(const CompositeCall& call, std::int64_t operand) {
  return call.has(operand) ? call.input(operand) : Value{};
}
/// `x` plus an operand, if that is given. It is of the accumulator type.
Value plusOptional(const CompositeCall& call, Value x, std::int64_t operand);
/// The call's attributes, but for these.
Attributes attributesBut(const CompositeCall& call, std::initializer_list<std::string_view> left);
/// Throws if the operand is given, or if the attribute is not 0.
void refuseOperand(const CompositeCall& call, std::int64_t operand, std::string_view name);
void refuseAttribute(const CompositeCall& call, std::string_view name);

/// The float32 that a quantised operand stands for. Its zero point may be omitted.
Value dequantized(const CompositeCall& call, std::int64_t operand, std::int64_t scale, std::int64_t zeroPoint);

}  // namespace tilestep::ops::microsoft
