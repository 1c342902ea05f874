#include "interp/formulas.h"

#include <algorithm>

namespace tilestep::interp {
namespace {

/// An op holds its formula in this attribute, as these numbers for each step.
constexpr std::string_view attribute = "formula";
constexpr std::size_t numbersPerStep = 6;
/// Their values together should stay in the first-level cache.
constexpr std::size_t mostSteps = 8;

Ints encoded(const Formula& formula) {
  Ints numbers;
  for (const auto& [function, operands] : formula.steps) {
    numbers.insert(numbers.end(),
                   {static_cast<std::int64_t>(function.kind), static_cast<std::int64_t>(function.operandType),
                    static_cast<std::int64_t>(function.resultType), operands[0], operands[1], operands[2]});
  }
  return numbers;
}

/// Builds one op's formula, with those of the ops that it takes in.
class Joiner {
 public:
  /// `sources` has, by value, the op that makes it, if that may be moved.
  Joiner(const Graph& graph, const std::vector<const Op*>& sources) : graph_(graph), sources_(sources) {}

  /// Returns the op's value, as an operand of later steps.
  std::int64_t add(const Op& op) {
    taken.push_back(&op);
    const TensorType& result = graph_[op.outputs[0]].type;
    Formula::Step step{{op.kind, graph_[op.inputs.back()].type.dtype, result.dtype}};
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const Op* const source = sources_[op.inputs[i].index];
      if (source != nullptr && graph_[op.inputs[i]].type.shape == result.shape && taken.size() < mostSteps) {
        step.operands.at(i) = add(*source);
      } else {
        step.operands.at(i) = std::ssize(inputs);
        inputs.push_back(op.inputs[i]);
      }
    }
    formula.steps.push_back(step);
    return -std::ssize(formula.steps);
  }

  Formula formula;
  std::vector<ValueId> inputs;
  std::vector<const Op*> taken;

 private:
  const Graph& graph_;
  const std::vector<const Op*>& sources_;
};

}  // namespace

Formula formulaOf(const Op& op, DType operandType, DType resultType) {
  if (!op.attributes.has(attribute)) return {{{{op.kind, operandType, resultType}}}};
  Formula formula;
  for (std::span numbers = op.attributes.ints(attribute); !numbers.empty(); numbers = numbers.subspan(numbersPerStep)) {
    formula.steps.push_back(
        {{static_cast<OpKind>(numbers[0]), static_cast<DType>(numbers[1]), static_cast<DType>(numbers[2])},
         {numbers[3], numbers[4], numbers[5]}});
  }
  return formula;
}

void joinElementwiseOps(Graph& graph) {
  Ints readings(graph.values.size());
  for (const ValueId result : graph.results) ++readings[result.index];
  for (const Op& op : graph.ops) {
    for (const ValueId input : op.inputs) ++readings[input.index];
  }
  std::vector<const Op*> sources(graph.values.size());
  for (const Op& op : graph.ops) {
    if (!isElementwise(op.kind)) continue;
    if (readings[op.outputs[0].index] == 1 && !graph[op.outputs[0]].probe) sources[op.outputs[0].index] = &op;
  }

  std::vector<bool> isTaken(graph.ops.size());
  std::vector<Op> kept;
  for (std::size_t i = graph.ops.size(); i-- > 0;) {
    if (isTaken[i]) continue;
    Op& op = graph.ops[i];
    if (isElementwise(op.kind)) {
      Joiner joiner(graph, sources);
      joiner.add(op);
      for (const Op* const taken : joiner.taken) isTaken[taken - graph.ops.data()] = true;
      op.inputs = joiner.inputs;
      op.attributes.set(std::string(attribute), encoded(joiner.formula));
    }
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  graph.ops = std::move(kept);
}

}  // namespace tilestep::interp
