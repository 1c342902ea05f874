#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/core/builder.h"

namespace tilestep {

struct CustomVertex;

/// One use of a composite, as its definition sees it.
class CompositeCall {
 public:
  using ConstantSource = std::function<std::optional<Tensor>(std::int64_t input, bool required)>;

  /// `findConstant` is asked for operands that the op does not yet hold as constants.
  CompositeCall(Builder& target, const Op& op, Values inputs, ConstantSource findConstant = {});

  Builder& builder;
  const Attributes& attributes;

  std::int64_t version() const { return op_.version; }
  /// Counts omitted operands too.
  std::int64_t inputCount() const { return std::ssize(inputs_); }
  /// How many results the caller asked for. The definition may give more, which are dropped.
  std::int64_t outputCount() const { return std::ssize(op_.outputs); }

  bool has(std::int64_t input) const;
  /// Throws if the operand was omitted.
  Value input(std::int64_t index) const;
  /// All operands; none may be omitted.
  Values inputs() const;

  /// The value of an operand that decides a shape. The op keeps that value and no longer reads the operand.
  /// Throws if it cannot be known while the program is built.
  Tensor constant(std::int64_t input) const;
  /// The same, but gives nothing instead of throwing: for an operand that has a cheaper form when it is constant.
  std::optional<Tensor> tryConstant(std::int64_t input) const;

 private:
  const Op& op_;
  Values inputs_;
  ConstantSource findConstant_;
};

/// An operator defined by the simpler ops that it stands for. Its shape rule and default gradient follow from those.
struct Composite {
  using Expansion = std::function<Values(const CompositeCall&)>;
  /// Given the op's results and their gradients, emits one gradient per operand. An unset Value means none,
  /// among the given gradients too.
  using Gradient = std::function<Values(const CompositeCall&, const Values& outputs, const Values& outputGradients)>;

  std::string name;        ///< ONNX's own operators go by their bare names, and all others by "domain::Name".
  std::int64_t since = 1;  ///< The first opset with this meaning. It lasts until the next definition's.
  std::vector<std::string> attributes;  ///< All that it accepts; any other is an error.
  Expansion expand;
  Gradient gradient;  ///< Optional: for a gradient that is cheaper or more stable than the expansion's.

  /// For in-place ops and views, which only the functionalize pass may see. `expand` gives their value.
  std::vector<std::int64_t> writes;  ///< Result i is the new content of operand writes[i], and aliases it.
  bool isView = false;               ///< The result aliases the operands that it is made of.

  /// Operands that a narrower precision leaves in float32, because they need its range: a quantiser's scales.
  std::vector<std::size_t> wideOperands;
  bool multiplies = false;  ///< Operands 0 and 1 are the factors of a product, which float8 can hold.

  // For training.
  bool normalizes = false;  ///< Recomputation::NormOnly repeats it.
  /// Operands that are not trained, each with the result that takes its place.
  std::vector<std::pair<std::size_t, std::size_t>> runningStatistics;
  /// Optional. Given the op that makes operand 0: an operand of that op to which `gradient` can go directly, if it is
  /// appended to this one's. Unset if there is none.
  std::function<ValueId(const Op& op, const Op& before)> shortcut;

  bool isUsers = false;                        ///< Registered from outside Tilestep.
  std::shared_ptr<const CustomVertex> vertex;  ///< If set, `expand` emits one Custom primitive, which runs it.
};

class OpTable {
 public:
  void add(Composite composite);
  /// Makes it the only definition of its name.
  void replace(Composite composite);
  /// Changes every definition of an operator.
  void amend(const std::string& name, const std::function<void(Composite&)>& change);
  /// The definition in force at opset `version`, or null.
  const Composite* find(std::string_view name, std::int64_t version) const;
  /// The definition of a composite op; throws if there is none.
  const Composite& of(const Op& op) const;
  /// Every operator's definitions, oldest first.
  const std::map<std::string, std::vector<Composite>, std::less<>>& all() const { return composites_; }

 private:
  std::map<std::string, std::vector<Composite>, std::less<>> composites_;
};

/// Emits the ops that a composite op stands for, on `inputs`, and returns its results.
Values expand(Builder& builder, const Op& op, const Values& inputs, CompositeCall::ConstantSource findConstant = {});

/// The attribute in which a composite op holds an operand as a constant.
std::string heldOperandName(std::int64_t input);

}  // namespace tilestep
