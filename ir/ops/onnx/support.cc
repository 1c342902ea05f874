#include "ir/ops/onnx/support.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

namespace tilestep::ops {
namespace {

constexpr std::int64_t maxTableElements = std::int64_t{1} << 26;

constexpr auto onnxTypes = std::to_array<std::pair<std::int64_t, DType>>({
    {1, DType::Float32},
    {2, DType::UInt8},
    {3, DType::Int8},
    {4, DType::UInt16},
    {5, DType::Int16},
    {6, DType::Int32},
    {7, DType::Int64},
    {9, DType::Bool},
    {10, DType::Float16},
    {11, DType::Float64},
    {12, DType::UInt32},
    {13, DType::UInt64},
    {16, DType::BFloat16},
    {17, DType::Float8E4M3FN},
    {18, DType::Float8E4M3FNUZ},
    {19, DType::Float8E5M2},
    {20, DType::Float8E5M2FNUZ},
    {21, DType::UInt4},
    {22, DType::Int4},
    {23, DType::Float4E2M1FN},
    {24, DType::Float8E8M0FNU},
    {25, DType::UInt2},
    {26, DType::Int2},
});

std::vector<std::string> wordsOf(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(' '), text.size());
    words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

}  // namespace

void define(OpTable& table, const Signature& signature, Composite::Expansion expansion, Composite::Gradient gradient) {
  Composite composite{
      .name = std::string(signature.name), .since = signature.since, .attributes = wordsOf(signature.attributes)};
  const std::int64_t most = signature.operands.ends_with("...") ? std::numeric_limits<std::int64_t>::max()
                                                                : std::ssize(wordsOf(signature.operands));
  composite.expand = [most, operands = std::string(signature.operands),
                      expansion = std::move(expansion)](const CompositeCall& call) {
    if (call.inputCount() > most) {
      throw Error("found {} operands, but in opset {} it takes at most {} ({})", call.inputCount(), call.version(),
                  most, operands);
    }
    return expansion(call);
  };
  if (gradient) {
    composite.gradient = [gradient = std::move(gradient)](const CompositeCall& call, const Values& outputs,
                                                          const Values& outputGradients) {
      Values gradients = gradient(call, outputs, outputGradients);
      gradients.resize(call.inputCount());
      return gradients;
    };
  }
  table.add(std::move(composite));
}

void define(OpTable& table, const Signature& signature, std::function<Value(const CompositeCall&)> expansion,
            Composite::Gradient gradient) {
  define(
      table, signature,
      [expansion = std::move(expansion)](const CompositeCall& call) { return Values{expansion(call)}; },
      std::move(gradient));
}

std::optional<DType> findDType(std::int64_t onnxType) {
  for (const auto& [number, dtype] : onnxTypes) {
    if (number == onnxType) return dtype;
  }
  return std::nullopt;
}

DType dtypeOfOnnx(std::int64_t onnxType) {
  if (const auto dtype = findDType(onnxType)) return *dtype;
  if (onnxType == 8) throw Error("strings are not supported");
  if (onnxType == 14 || onnxType == 15) throw Error("complex numbers are not supported");
  throw Error("{} is not an element type of ONNX", onnxType);
}

std::int64_t onnxTypeOf(DType dtype) {
  return std::ranges::find(onnxTypes, dtype, &std::pair<std::int64_t, DType>::second)->first;
}

DType dtypeAttribute(const CompositeCall& call, std::string_view name, DType fallback) {
  const std::int64_t number = call.attributes.integer(name, 0);
  return number == 0 ? fallback : dtypeOfOnnx(number);
}

std::string choice(const CompositeCall& call, std::string_view name, std::initializer_list<std::string_view> choices) {
  std::string found = call.attributes.text(name, *choices.begin());
  if (std::ranges::find(choices, found) != choices.end()) return found;
  std::string list;
  for (const std::string_view option : choices) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", option);
  throw Error("{} is '{}', but must be one of {}", name, found, list);
}

std::int64_t positive(const CompositeCall& call, std::string_view name, std::optional<std::int64_t> fallback) {
  const std::int64_t value = fallback ? call.attributes.integer(name, *fallback) : call.attributes.integer(name);
  if (value < 1 || value > std::numeric_limits<std::int32_t>::max()) {
    throw Error("{} is {}, but must be a positive 32-bit number", name, value);
  }
  return value;
}

std::optional<Ints> listOf(const CompositeCall& call, std::string_view attribute, std::int64_t operand) {
  if (call.has(operand)) return call.constant(operand).toInts();
  if (call.attributes.has(attribute)) return call.attributes.ints(attribute);
  return std::nullopt;
}

std::int64_t constantInteger(const CompositeCall& call, std::int64_t operand) {
  const Tensor value = call.constant(operand);
  if (value.elements() != 1) throw Error("operand {} must be one number, but is {}", operand, value.type());
  return value.toInts().front();
}

Value inputOfRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank) {
  const Value x = call.input(operand);
  if (x.rank() != rank) throw Error("operand {} must have rank {}, but is {}", operand, rank, x.type());
  return x;
}

Value inputOfLeastRank(const CompositeCall& call, std::int64_t operand, std::int64_t rank) {
  const Value x = call.input(operand);
  if (x.rank() < rank) throw Error("operand {} must have rank {} or more, but is {}", operand, rank, x.type());
  return x;
}

void expectShape(std::string_view what, Value value, const Shape& shape) {
  if (value.shape() != shape) throw Error("{} must have shape {}, but is {}", what, toString(shape), value.type());
}

std::int64_t divideEvenly(std::int64_t size, std::int64_t parts, std::string_view what) {
  if (parts < 1 || size % parts != 0) throw Error("cannot divide {} {} into {} equal parts", size, what, parts);
  return size / parts;
}

Ints normalizeAxes(const Ints& axes, std::int64_t rank) {
  Ints result;
  for (const std::int64_t given : axes) {
    const std::int64_t axis = normalizeAxis(given, rank);
    if (std::ranges::count(result, axis) > 0) throw Error("axis {} is named twice in {}", axis, toString(axes));
    result.push_back(axis);
  }
  return result;
}

Ints axesBetween(std::int64_t first, std::int64_t last) {
  Ints axes(std::max<std::int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape part(const Shape& shape, std::int64_t first, std::int64_t last) {
  last = std::min(last, std::ssize(shape));
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

Ints joined(Ints head, const Ints& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

void checkTableSize(const Shape& shape) {
  checkShape(shape);
  if (product(shape) > maxTableElements) {
    throw Error("it needs a table of shape {}, past the limit of {} elements", toString(shape), maxTableElements);
  }
}

// Conversion to an integer type saturates.
Tensor lowestOf(DType dtype) {
  return Tensor::scalar(dtype, dtype == DType::Bool ? 0 : -std::numeric_limits<double>::infinity());
}
Tensor highestOf(DType dtype) { return Tensor::scalar(dtype, std::numeric_limits<double>::infinity()); }

}  // namespace tilestep::ops
