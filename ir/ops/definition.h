#pragma once

// How an operator is defined, and how its definition reads and checks what it is given.

#include <initializer_list>
#include <string>
#include <string_view>

#include "ir/core/composite.h"
#include "ir/ops/idioms.h"
#include "ir/ops/onnx/standard.h"

namespace tilestep::ops {

/// An operator from one opset on. Names are separated by spaces, and a last operand "..." stands for any number.
struct Signature {
  std::string_view name;
  std::int64_t since = 1;
  std::string_view operands;
  std::string attributes;
};

/// Adds a definition that refuses more operands than its signature has. `gradient` may leave off trailing operands.
void define(OpTable& table, const Signature& signature, Composite::Expansion expansion,
            Composite::Gradient gradient = {});
void define(OpTable& table, const Signature& signature, std::function<Value(const CompositeCall&)> expansion,
            Composite::Gradient gradient = {});

/// An attribute that holds a TensorProto.DataType, where 0 means unset.
DType dtypeAttribute(const CompositeCall& call, std::string_view name, DType fallback);

/// A text attribute that must be one of `choices`. The first is its default.
std::string choice(const CompositeCall& call, std::string_view name, std::initializer_list<std::string_view> choices);
/// An integer attribute that must be at least 1.
std::int64_t positive(const CompositeCall& call, std::string_view name, std::optional<std::int64_t> fallback = {});
/// A list that older opsets give as an attribute and newer ones as an operand.
std::optional<Ints> listOf(const CompositeCall& call, std::string_view attribute, std::int64_t operand);
/// A one-element operand that decides a shape.
std::int64_t constantInteger(const CompositeCall& call, std::int64_t operand);
/// An operand that must have this rank, or at least this one.
Value inputOfRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank);
Value inputOfLeastRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank);
void expectShape(std::string_view what, Value value, const Shape& shape);
/// `size` / `parts`, which must leave nothing over.
std::int64_t divideEvenly(std::int64_t size, std::int64_t parts, std::string_view what);
/// Resolves axes that may count from the end, and refuses repeats.
Ints normalizeAxes(const Ints& axes, std::int64_t rank);

}  // namespace tilestep::ops
