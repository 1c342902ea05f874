#include "ir/passes/fold.h"

#include <algorithm>

#include "ir/base/error.h"
#include "ir/core/composite.h"
#include "ir/core/rewrite.h"

namespace tilestep::passes {
namespace {

/// A result this small is folded whatever it is made of.
constexpr std::int64_t negligibleElements = 64;
/// A constant this small may be widened, or copied for one of several users.
constexpr std::int64_t smallBytes = 64 * 1024;
/// The same for one of bytes, which is mostly a quantised weight.
constexpr std::int64_t smallBytesOfCodes = 1024;

/// The memory behind a constant value: less than its type's, for a fill or a broadcast.
struct Storage {
  std::int64_t elements = 0;
  std::int64_t bytes = 0;
};

bool mayFold(const Program& program, const Op& op) {
  if (op.kind == OpKind::Composite) return program.definitionOf(op).writes.empty() && !program.definitionOf(op).isView;
  return op.kind != OpKind::Constant && op.kind < OpKind::Copy;
}

/// Whether an op gives a fill when its operands are fills.
bool keepsFills(OpKind kind) {
  return isElementwise(kind) || (isMovement(kind) && kind != OpKind::Pad && kind != OpKind::Concat);
}

/// The one element of a constant whose elements are all the same, if it is stored as one.
std::optional<Tensor> fillOf(Value value) {
  const Op* const producer = value.builder().producerOf(value);
  if (producer == nullptr || producer->kind != OpKind::Constant) return std::nullopt;
  const Tensor& stored = producer->attributes.tensor("value");
  return stored.elements() == 1 ? std::optional(stored.reshaped({})) : std::nullopt;
}

/// For a result that has no name of its own, so that memory reports still say which weight it is.
std::string nameAfter(const Values& operands) {
  constexpr std::string_view suffix = " (folded)";
  Value largest;
  for (const Value operand : operands) {
    if (operand && (!largest || operand.elements() > largest.elements())) largest = operand;
  }
  const std::string name = largest ? largest.name() : "";
  return name.empty() || name.ends_with(suffix) ? name : name + std::string(suffix);
}

class Folder {
 public:
  Folder(const Graph& graph, const Evaluator& evaluator)
      : evaluator_(evaluator), users_(graph.values.size()), storage_(graph.values.size()) {
    for (const ValueId id : graph.results) ++users_[id.index];
    for (const Op& op : graph.ops) {
      for (const ValueId id : op.inputs) {
        if (id) ++users_[id.index];
      }
    }
  }

  std::optional<Values> rewrite(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    if (op.kind == OpKind::Constant) store(op.outputs[0], op.attributes.tensor("value").type());
    const auto isConstant = [&](ValueId id) { return !id || storage_[id.index]; };
    if (!mayFold(builder.program(), op) || !std::ranges::all_of(op.inputs, isConstant)) return std::nullopt;
    try {
      if (auto fill = foldFills(builder, old, op, inputs)) return Values{*fill};
      if (paysOff(old, op)) return foldContents(builder, old, op, inputs);
    } catch (const Error&) {
      // An index out of range, say, is an error only if the op is run.
      return std::nullopt;
    }
    // These remain views, through which a later op can still be folded.
    if (op.kind == OpKind::Broadcast || op.kind == OpKind::Reshape) storage_[op.outputs[0].index] = freedBy(op);
    return std::nullopt;
  }

 private:
  void store(ValueId id, const TensorType& type) { storage_[id.index] = Storage{type.elements(), type.bytes()}; }

  /// The storage that the results of `op` would take the place of.
  Storage freedBy(const Op& op) const {
    Storage total;
    for (const ValueId id : op.inputs) {
      if (!id || (users_[id.index] > 1 && storage_[id.index]->bytes > smallBytes)) continue;
      total.elements += storage_[id.index]->elements;
      total.bytes += storage_[id.index]->bytes;
    }
    return total;
  }

  bool paysOff(const Graph& old, const Op& op) const {
    const Storage freed = freedBy(op);
    const std::int64_t most = std::max(freed.elements, negligibleElements);
    Storage made;
    for (const TensorType& type : old.typesOf(op.outputs)) {
      made.elements += type.elements();
      made.bytes += type.bytes();
    }
    const auto fits = [&](ValueId id) {
      return !id || old[id].type.elements() <= std::max(most, storage_[id.index]->elements);
    };
    const bool readsCodes = std::ranges::any_of(op.inputs, [&](ValueId id) {
      return id && bytesOf(old[id].type.dtype) == 1 && old[id].type.dtype != DType::Bool;
    });
    return made.elements <= most && made.bytes <= std::max(freed.bytes, readsCodes ? smallBytesOfCodes : smallBytes) &&
           std::ranges::all_of(op.inputs, fits);
  }

  std::optional<Value> foldFills(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    if (!keepsFills(op.kind) || !std::ranges::all_of(inputs, [](Value input) { return fillOf(input).has_value(); })) {
      return std::nullopt;
    }
    Tensor element = *fillOf(inputs[0]);
    if (isElementwise(op.kind) || op.kind == OpKind::Bitcast) {
      Program scratch;
      Builder scalars(scratch, scratch.addGraph("fill"), evaluator_);
      Values operands;
      for (const Value input : inputs) operands.push_back(scalars.constant(*fillOf(input)));
      const auto result = scalars.known(scalars.primitive(op.kind, operands, op.attributes)[0]);
      if (!result) return std::nullopt;
      element = *result;
    }
    store(op.outputs[0], element.type());
    return builder.primitive(OpKind::Constant, {}, {{"value", element}, {"shape", old[op.outputs[0]].type.shape}})[0];
  }

  /// Evaluates the op in a graph of its own, so that this one gets only the results.
  std::optional<Values> foldContents(Builder& builder, const Graph& old, const Op& op, const Values& inputs) {
    Program scratch = builder.program().scratch();
    Builder alone(scratch, scratch.addGraph("fold"), evaluator_);
    Values operands;
    for (const Value input : inputs) {
      const std::optional<Tensor> content = input ? builder.known(input) : std::nullopt;
      if (input && !content) return std::nullopt;
      operands.push_back(content ? alone.constant(*content) : Value{});
    }
    const Values results = alone.clone(old, op, operands);
    if (!std::ranges::all_of(results, [&](Value result) { return alone.known(result).has_value(); })) {
      return std::nullopt;
    }
    Values constants;
    for (std::size_t i = 0; i < results.size(); ++i) {
      constants.push_back(builder.constant(*alone.known(results[i])));
      if (old[op.outputs[i]].name.empty()) constants.back().named(nameAfter(inputs));
      store(op.outputs[i], results[i].type());
    }
    return constants;
  }

  const Evaluator& evaluator_;
  std::vector<std::int64_t> users_;
  std::vector<std::optional<Storage>> storage_;  ///< Set for the values of the old graph that are constant.
};

}  // namespace

void fold(Program& program, GraphId graph, const Evaluator& evaluator) {
  Folder folder(program[graph], evaluator);
  rewriteGraph(program, graph, std::bind_front(&Folder::rewrite, &folder), evaluator);
}

}  // namespace tilestep::passes
