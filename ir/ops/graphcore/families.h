#pragma once

#include "ir/ops/definition.h"

namespace tilestep::ops::graphcore {

/// Each is defined in the file of its name.
void addArithmetic(OpTable& table);
void addBeamSearch(OpTable& table);
void addCollectives(OpTable& table);
void addIndexing(OpTable& table);
void addLayers(OpTable& table);
void addLosses(OpTable& table);
void addMovement(OpTable& table);
void addNormalization(OpTable& table);
void addSplines(OpTable& table);

/// The expansion of an operator that is one of ONNX's with the same operands and attributes, and these `fixed` ones.
inline Composite::Expansion asOnnx(const std::string& name, std::int64_t opset, const Attributes& fixed = {}) {
  return [=](const CompositeCall& call) {
    Attributes attributes = call.attributes;
    for (const auto& [key, value] : fixed.entries()) attributes.set(key, value);
    return call.builder.composite(name, opset, call.inputs(), attributes);
  };
}

/// An integer operand, which the message calls `what`, as int32. Throws for any other type.
inline Value asIndices(Value x, std::string_view what) {
  if (!isInteger(x.dtype())) throw Error("{} must hold integers, but is {}", what, x.type());
  return convert(x, DType::Int32);
}

/// Stands for log(0), which would make NaNs in differences.
inline constexpr double impossible = -1e30;

/// Over axis 0, which is removed.
inline Value logSumExp(Value x) {
  const Value largest = reduceMax(x, {0}, /*keepDims=*/false);
  return largest + log(reduceSum(exp(x - largest), {0}, /*keepDims=*/false));
}

}  // namespace tilestep::ops::graphcore
