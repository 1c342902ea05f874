// An elementwise op is fused into the vertex of its reader: another elementwise op, or a reduction. One with several
// readers is stored, unless it is only a wider form of a narrow tensor. Then each reader works it out again, so that
// a softmax or a norm keeps nothing but its operand and its statistics between steps.

#include "emu/lower/graph/fusion_analysis.h"

#include <algorithm>
#include <set>

namespace tilestep::emu {
namespace {

/// A vertex has only so many registers.
constexpr std::int64_t maxFusedOps = 32;
/// The longest chain that is worked out more than once. A norm's has five steps in bfloat16.
constexpr std::int64_t maxRepeatedOps = 8;

bool runTogether(const OpContext& lhs, const OpContext& rhs) {
  return lhs.place() == rhs.place() && lhs.stage == rhs.stage && lhs.phase == rhs.phase;
}

/// Whether moving work past the op would change what overlaps with what.
bool ordersTime(OpKind kind) {
  return isTransfer(kind) || isControlFlow(kind) || isCollective(kind) || kind == OpKind::Copy;
}

/// What is known of a value from the ops that made it.
struct Ancestry {
  bool isInner = false;     ///< A later step of its own node reads it.
  bool isRepeated = false;  ///< A broadcast or a fill, which has few bytes of its own.
  bool isFloat16 = false;   ///< A float32 that stands for a float16, or a comparison of such.
  ValueId source;           ///< The one narrower tensor from which it can be worked out again, if there is one...
  std::int64_t steps = 0;   ///< ...and in how many ops.
};

class Analyser {
 public:
  Analyser(const Graph& graph, Fusions& found) : graph_(graph), found_(found), values_(graph.values.size()) {}

  void run() {
    std::vector<const Op*> producers(graph_.values.size());
    for (const Op& op : graph_.ops) {
      for (const ValueId id : op.inputs) {
        const Op* const producer = producers[id.index];
        if (producer != nullptr && producer->context.origin == op.context.origin) values_[id.index].isInner = true;
      }
      for (const ValueId id : op.outputs) producers[id.index] = &op;
    }
    for (const Op& op : graph_.ops) {
      found_.standsForFloat16.push_back(standsForFloat16(op));
      if (op.outputs.size() != 1) continue;
      Ancestry& result = values_[op.outputs[0].index];
      result.isRepeated =
          op.kind == OpKind::Broadcast ||
          (widens(op) && values_[op.inputs[0].index].isRepeated && dtypeOf(op.outputs[0]) != DType::Float16) ||
          (op.kind == OpKind::Constant && op.attributes.tensor("value").elements() == 1);
      const DType dtype = dtypeOf(op.outputs[0]);
      result.isFloat16 =
          found_.standsForFloat16.back() && result.isInner && (dtype == DType::Float32 || dtype == DType::Bool);
      if (isElementwise(op.kind)) findSource(op, result);
    }
    chooseRoots();
  }

 private:
  DType dtypeOf(ValueId id) const { return graph_[id].type.dtype; }

  bool widens(const Op& op) const {
    return op.kind == OpKind::Convert && bytesOf(dtypeOf(op.outputs[0])) > bytesOf(dtypeOf(op.inputs[0]));
  }

  bool standsForFloat16(const Op& op) const {
    if (op.inputs.empty() || op.outputs.size() != 1 || op.kind >= OpKind::Copy) return false;
    const bool widensFloat16 = dtypeOf(op.inputs[0]) == DType::Float16 && dtypeOf(op.outputs[0]) == DType::Float32;
    if (widensFloat16) return values_[op.outputs[0].index].isInner;
    // A reduction's totals really are float32.
    if (!isElementwise(op.kind) && !isMovement(op.kind) && op.kind != OpKind::Gather) return false;
    bool hasFloat16 = false;
    for (const ValueId id : op.inputs) {
      const Ancestry& operand = values_[id.index];
      if (dtypeOf(id) == DType::Float32 && !operand.isFloat16 && !operand.isRepeated) return false;
      hasFloat16 = hasFloat16 || operand.isFloat16;
    }
    return hasFloat16;
  }

  void findSource(const Op& op, Ancestry& result) const {
    ValueId source;
    std::int64_t steps = 1;
    for (const ValueId id : op.inputs) {
      const Ancestry& operand = values_[id.index];
      if (operand.isRepeated) continue;
      const ValueId own = operand.source ? operand.source : widens(op) ? id : ValueId{};
      if (!own || (source && own != source)) return;
      source = own;
      steps = std::max(steps, operand.steps + 1);
    }
    // A rounding to float16 may be stochastic, so it is done only once.
    const bool rounds = dtypeOf(op.outputs[0]) == DType::Float16;
    if (!source || rounds || steps > maxRepeatedOps || (!result.isInner && steps != 1)) return;
    result.source = source;
    result.steps = steps;
  }

  bool takesIn(const Op& root, const Op& op) const {
    if (!runTogether(op.context, root.context)) return false;
    // Windows overlap, so arithmetic would be repeated.
    if (root.kind == OpKind::WindowReduce) {
      return widens(op) && root.inputs[0] == op.outputs[0] && values_[op.outputs[0].index].isInner &&
             isFloat(dtypeOf(op.inputs[0])) && accumulatorOf(dtypeOf(op.inputs[0])) == dtypeOf(op.outputs[0]);
    }
    return isElementwise(root.kind) || root.kind == OpKind::Reduce;
  }

  /// Going backwards, the vertices that read each op's result are known.
  void chooseRoots() {
    const std::int64_t end = std::ssize(graph_.ops);
    std::vector<std::set<std::int64_t>> readers(graph_.values.size());
    for (const ValueId id : graph_.results) readers[id.index] = {end};
    Ints fusedOps(end, 1);
    found_.roots.resize(end);
    found_.lastFusedUse.assign(graph_.values.size(), -1);
    for (std::int64_t position = end, horizon = end; position-- > 0;) {
      const Op& op = graph_.ops[position];
      if (ordersTime(op.kind)) horizon = position;
      Ints& roots = found_.roots[position];
      if (isElementwise(op.kind) && !op.attributes.flag(storedFlag)) {
        const std::set<std::int64_t>& wanted = readers[op.outputs[0].index];
        const auto hasRoom = [&](std::int64_t root) {
          return root < horizon && fusedOps[root] < maxFusedOps && takesIn(graph_.ops[root], op);
        };
        const Ancestry& result = values_[op.outputs[0].index];
        if ((wanted.size() == 1 || result.source || result.isRepeated) && std::ranges::all_of(wanted, hasRoom)) {
          roots.assign(wanted.begin(), wanted.end());
        }
      }
      for (const std::int64_t root : roots) ++fusedOps[root];
      const Ints vertices = roots.empty() ? Ints{position} : roots;
      for (const ValueId id : op.inputs) {
        readers[id.index].insert(vertices.begin(), vertices.end());
        std::int64_t& last = found_.lastFusedUse[id.index];
        if (isElementwise(op.kind) || op.kind == OpKind::Reduce) last = std::max(last, vertices.back());
      }
    }
  }

  const Graph& graph_;
  Fusions& found_;
  std::vector<Ancestry> values_;
};

}  // namespace

Fusions findFusions(const Graph& graph) {
  Fusions found;
  Analyser(graph, found).run();
  return found;
}

}  // namespace tilestep::emu
