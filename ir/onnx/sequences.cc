// Sequences and optionals inside a model. They are resolved while it is imported, and leave no op of their own.

#include "ir/onnx/scope.h"
#include "ir/ops/idioms.h"

namespace tilestep::onnx {
namespace {

/// Each piece of a SplitToSequence is an op.
constexpr std::int64_t maxPieces = 100'000;

Items sequenceOf(Values elements) { return {Item{.elements = std::move(elements)}}; }

/// An operand that is a place in the sequence, which may count from its end and is the last one if omitted.
std::int64_t positionOf(const FormCall& call, std::size_t operand, bool mayBeEnd = false) {
  const std::int64_t size = std::ssize(call.input(0).sequence());
  const std::int64_t last = mayBeEnd ? size : size - 1;
  std::int64_t position = last;
  if (call.has(operand)) {
    position = call.scope.require(reshape(call.input(operand).tensor(), {}), "the position").toInts().front();
  }
  if (position < -size || position > last) {
    throw Error("position {} is out of range for a sequence of {}", position, size);
  }
  return position < 0 ? position + size : position;
}

Items empty(const FormCall& /*call*/) { return sequenceOf({}); }
Items construct(const FormCall& call) { return sequenceOf(tensorsOf(call.inputs)); }
Items at(const FormCall& call) { return itemsOf({call.input(0).sequence()[positionOf(call, 1)]}); }
Items length(const FormCall& call) {
  return itemsOf({call.scope.builder.scalar(DType::Int64, call.input(0).sequence().size())});
}

Items insert(const FormCall& call) {
  Values elements = call.input(0).sequence();
  elements.insert(elements.begin() + positionOf(call, 2, true), call.input(1).tensor());
  return sequenceOf(elements);
}

Items erase(const FormCall& call) {
  Values elements = call.input(0).sequence();
  elements.erase(elements.begin() + positionOf(call, 1));
  return sequenceOf(elements);
}

Items join(const FormCall& call) {
  const std::int64_t axis = call.attributes.integer("axis");
  const Values& elements = call.input(0).sequence();
  return itemsOf({call.attributes.flag("new_axis") ? ops::stack(elements, axis) : concat(elements, axis)});
}

Items split(const FormCall& call) {
  Builder& builder = call.scope.builder;
  const Value x = call.input(0).tensor();
  const std::int64_t axis = call.attributes.integer("axis", 0);
  const Tensor given =
      call.has(1) ? call.scope.require(call.input(1).tensor(), "split") : Tensor::scalar(DType::Int64, 1);
  Ints sizes = given.toInts();
  if (given.rank() == 0) {
    const std::int64_t each = sizes.front();
    if (each < 1 || x.dim(axis) / each > maxPieces) {
      throw Error("cannot split axis {} of {} into pieces of {}", axis, x.type(), each);
    }
    sizes.assign(x.dim(axis) / each, each);
    if (x.dim(axis) % each != 0) sizes.push_back(x.dim(axis) % each);
  }
  if (sizes.empty()) return sequenceOf({});
  Values pieces = builder.composite("Split", 2, {x}, {{"axis", axis}, {"split", sizes}}, std::ssize(sizes));
  if (!call.has(1) && !call.attributes.flag("keepdims", true)) {
    for (Value& piece : pieces) piece = ops::pick(piece, axis, 0);
  }
  return sequenceOf(pieces);
}

Items mapOver(const FormCall& call) {
  const GraphProto& body = graphOf(call.node, "body");
  const std::size_t count = call.input(0).sequence().size();
  Items results(body.output_size(), Item{.elements = Values{}});
  for (std::size_t index = 0; index < count; ++index) {
    Items arguments;
    for (const Item& input : call.inputs) {
      if (input.elements && input.elements->size() != count) {
        throw Error("it maps sequences of lengths {} and {}", count, input.elements->size());
      }
      arguments.push_back(input.elements ? Item{(*input.elements)[index]} : input);
    }
    const Items outputs = Scope(call.scope, fmt::format("{}/", index)).run(body, arguments);
    for (std::size_t i = 0; i < outputs.size(); ++i) results[i].elements->push_back(outputs[i].tensor());
  }
  return results;
}

// An optional that has an element is that element.
Items optional(const FormCall& call) { return {call.has(0) ? call.input(0) : Item{}}; }
Items hasElement(const FormCall& call) {
  return itemsOf({call.scope.builder.scalar(DType::Bool, call.has(0) ? 1 : 0)});
}
Items element(const FormCall& call) {
  if (!call.has(0)) throw Error("the optional is empty");
  return {call.input(0)};
}

}  // namespace

std::span<const Form> sequenceForms() {
  static const std::vector<Form> forms{
      {"SequenceEmpty", 11, empty, {"dtype"}},
      {"SequenceConstruct", 11, construct},
      {"SequenceAt", 11, at},
      {"SequenceLength", 11, length},
      {"SequenceInsert", 11, insert},
      {"SequenceErase", 11, erase},
      {"ConcatFromSequence", 11, join, {"axis", "new_axis"}},
      {"SplitToSequence", 11, split, {"axis", "keepdims"}},
      {"SequenceMap", 17, mapOver},
      {"Optional", 15, optional},
      {"OptionalHasElement", 15, hasElement},
      {"OptionalGetElement", 15, element},
  };
  return forms;
}

}  // namespace tilestep::onnx
