#include "ir/passes/parallel/regions.h"

#include <deque>

namespace tilestep::passes {
namespace {

using enum OpKind;

/// Elements of a weight: the fewest that open a region, and the fewest that are worth a collective of their own.
constexpr std::int64_t fewestSplit = 64;
constexpr std::int64_t fewestGathered = 16384;
/// How many ops are followed back to a weight, and on from a product. Both are several layers' worth.
constexpr std::int64_t longestTrace = 64;
constexpr std::size_t largestRegion = 4096;
/// One product may make several things at once: two for a gated unit, three for attention, four for an LSTM.
constexpr std::int64_t mostFused = 4;

/// The ways in which a weight can be split, best first.
struct Candidate {
  std::size_t operand;
  std::int64_t axis;
};

std::vector<Candidate> candidatesOf(OpKind kind) {
  if (kind == Dot) return {{1, 2}, {0, 1}, {1, 1}, {0, 2}};
  if (kind == Conv) return {{1, 0}, {1, 1}};
  if (kind == Gather) return {{0, 2}};
  return {};
}

}  // namespace

std::optional<std::int64_t> Regions::weightBehind(ValueId value, Split split, std::int64_t depth) {
  if (const auto known = weights_.find({value, split}); known != weights_.end()) return known->second;
  return weights_[{value, split}] = traceWeight(value, split, depth);
}

std::optional<std::int64_t> Regions::traceWeight(ValueId value, Split split, std::int64_t depth) {
  const Op& op = *flow_.producerOf(value);
  if (op.kind == Constant) return op.attributes.tensor("value").elements();
  if (op.kind == VariableRead && whole_.contains(op.variable())) return std::nullopt;
  const bool isInput = op.kind == HostLoad || (op.kind == VariableRead && inputs_.contains(op.variable()));
  // An input with several readers mostly starts a residual path, which stays whole.
  if ((isInput || op.kind == Copy) && flow_.consumersOf(value).size() > 1) return std::nullopt;
  if (isInput) return 0;
  if (op.kind == VariableRead) return graph_[value].type.elements();

  const bool isCheap = isElementwise(op.kind) || isMovement(op.kind) || op.kind == Copy;
  const auto division = isCheap && depth < longestTrace ? divider_.fromResults(op, split) : std::nullopt;
  if (!division) return std::nullopt;
  std::int64_t most = 0;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const std::optional<Split>& own = division->operands[i];
    const std::optional<std::int64_t> weight = own ? weightBehind(op.inputs[i], *own, depth + 1) : 0;
    if (!weight) return std::nullopt;
    most = std::max(most, *weight);
  }
  return most;
}

bool Regions::closes(const Op& opener, Split results) const {
  std::set<ValueId> reached{opener.outputs[0]};
  std::deque<std::pair<ValueId, Split>> pending{{opener.outputs[0], results}};
  for (; !pending.empty() && reached.size() < largestRegion; pending.pop_front()) {
    const auto [value, split] = pending.front();
    for (const Op* op : flow_.consumersOf(value)) {
      if (op->context.phase != opener.context.phase || op->kind == HostStore || op->kind == VariableWrite) continue;
      const auto division = divider_.fromOperand(*op, std::ranges::find(op->inputs, value) - op->inputs.begin(), split);
      if (!division || (!division->results && op->kind == Reduce)) return false;
      for (const ValueId output : op->outputs) {
        if (division->results && reached.insert(output).second) pending.emplace_back(output, *division->results);
      }
    }
  }
  return true;
}

std::optional<Regions::Opening> Regions::openingAt(const Op& op) {
  std::optional<Opening> alone;
  for (const auto [operand, axis] : candidatesOf(op.kind)) {
    const Shape& shape = graph_[op.inputs[operand]].type.shape;
    // An outer product, or a look-up in one row, has little to share out.
    if (product(shape) == shape[axis]) continue;
    for (std::int64_t fused = 1; fused <= mostFused; ++fused) {
      const Split split{axis, shape[axis] / fused};
      const auto division = shape[axis] % fused == 0 ? divider_.fromOperand(op, operand, split) : std::nullopt;
      const std::int64_t weight = division ? weightBehind(op.inputs[operand], split).value_or(0) : 0;
      if (!division || weight < fewestSplit) continue;
      if (division->results && closes(op, *division->results)) return Opening{*division, true};
      if (!alone && weight >= fewestGathered) alone = {*division};
    }
  }
  return alone;
}

}  // namespace tilestep::passes
