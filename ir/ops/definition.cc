#include "ir/ops/definition.h"

#include <algorithm>
#include <limits>

namespace tilestep::ops {
namespace {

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
    if (std::ranges::count(result, axis) > 0) throw Error("axis {} appears multiple times in {}", axis, toString(axes));
    result.push_back(axis);
  }
  return result;
}

}  // namespace tilestep::ops
