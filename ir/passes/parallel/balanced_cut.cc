#include "ir/passes/parallel/balanced_cut.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/base/error.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

// Round figures for any IPU. They only rank cuts; the cycles of a run never depend on them.
constexpr double multipliesPerTileCycle = 16;
constexpr double bytesPerTileCycle = 4;
constexpr double linkBytesPerCycle = 32;
constexpr double superstepCycles = 500;
constexpr double fusedOpCycles = 50;

using Costs = std::vector<double>;

double roughCycles(const Program& program, const Graph& graph, const Op& op, double tiles) {
  if (isSource(op) || isMovement(op.kind)) return 0;
  if (isControlFlow(op.kind)) {
    const Graph& body = program[op.graphs[0]];
    double cycles = 0;
    for (const Op& inner : body.ops) cycles += roughCycles(program, body, inner, tiles);
    return cycles * static_cast<double>(op.attributes.integer("trips", 1));
  }
  if (op.outputs.empty()) return superstepCycles;
  const TensorType& result = graph[op.outputs[0]].type;
  if (isElementwise(op.kind)) return fusedOpCycles + static_cast<double>(result.bytes()) / bytesPerTileCycle / tiles;

  auto bytes = static_cast<double>(result.bytes());
  double multiplies = 0;
  if (op.kind != OpKind::Gather) {
    for (const ValueId input : op.inputs) bytes += static_cast<double>(graph[input].type.bytes());
  }
  if (op.kind == OpKind::Dot || op.kind == OpKind::Conv) {
    const Shape& rhs = graph[op.inputs[1]].type.shape;
    const std::int64_t terms = op.kind == OpKind::Dot ? rhs[1] : product({rhs.begin() + 1, rhs.end()});
    multiplies = static_cast<double>(result.elements()) * static_cast<double>(terms);
  }
  return superstepCycles + (bytes / bytesPerTileCycle + multiplies / multipliesPerTileCycle) / tiles;
}

/// The model as a line of ops. Position i lies before op i.
class Line {
 public:
  Line(Program program, GraphId graph, const StepOptions& options) {
    // Each op's stage serves as a label, which the primitives that it expands to inherit.
    std::int64_t length = 0;
    for (Op& op : program[graph].ops) {
      if (!isSource(op)) op.context.stage = length++;
    }
    crossing_.resize(length + 1);
    sharedVariables_.resize(length + 1);
    Costs weightBytes = traceValues(program[graph], length);

    decompose(program, {graph});
    Costs cycles(length);
    for (const Op& op : program[graph].ops) {
      if (isSource(op)) continue;
      cycles[stageOf(op)] += roughCycles(program, program[graph], op, static_cast<double>(options.tilesPerIpu));
    }
    const double totalBytes = std::reduce(weightBytes.begin(), weightBytes.end());
    const bool pipelined = options.pipelining != Pipelining::Off;
    const double cyclesPerByte =
        pipelined || totalBytes == 0 ? 0 : std::reduce(cycles.begin(), cycles.end()) / totalBytes;
    for (std::int64_t i = 0; i < length; ++i) {
      before_.push_back(before_.back() + cycles[i] + weightBytes[i] * cyclesPerByte);
    }
    if (!pipelined) std::ranges::fill(sharedVariables_, 0);
    std::partial_sum(weightBytes.begin(), weightBytes.end(), std::back_inserter(weightsBefore_));
  }

  std::int64_t length() const { return std::ssize(before_) - 1; }

  /// The furthest that one part can reach from `from`, or start before `to`, with at most `room` bytes of weights.
  std::int64_t reachFrom(std::int64_t from, double room) const {
    return std::ranges::upper_bound(weightsBefore_, weightsBefore_[from] + room) - weightsBefore_.begin() - 1;
  }
  std::int64_t startBefore(std::int64_t to, double room, std::int64_t parts) const {
    while (parts-- > 0) {
      to = std::ranges::lower_bound(weightsBefore_, weightsBefore_[to] - room) - weightsBefore_.begin();
    }
    return to;
  }

  /// `wanted`, or else about the least room with which so many parts hold all the weights.
  double roomFor(std::int64_t parts, double wanted) const {
    constexpr double growth = 1.002;
    while (startBefore(length(), wanted, parts) > 0) wanted *= growth;
    return wanted;
  }

  /// The best position in [first, last] to cut off `share` of what lies after `from`.
  std::int64_t cut(std::int64_t from, double share, std::int64_t first, std::int64_t last) const {
    const double target = before_[from] + share * (before_.back() - before_[from]);
    const auto penalty = [&](std::int64_t at) {
      return std::pair(sharedVariables_[at] > 0, std::abs(before_[at] - target) + crossing_[at] / linkBytesPerCycle);
    };
    std::int64_t best = first;
    for (std::int64_t at = first; at <= last; ++at) {
      if (penalty(at) < penalty(best)) best = at;
    }
    return best;
  }

 private:
  /// Finds what crosses each position, and returns the bytes of the weights that each op is the first to use.
  Costs traceValues(const Graph& graph, std::int64_t length) {
    const Dataflow flow(graph);
    Costs weightBytes(length);
    for (ValueId value{0}; value.index < std::ssize(graph.values); ++value.index) {
      const std::vector<const Op*>& consumers = flow.consumersOf(value);
      if (consumers.empty()) continue;
      const Op* producer = flow.producerOf(value);
      const bool isWeight = producer != nullptr && isSource(*producer);
      const std::int64_t first = stageOf(producer == nullptr || isWeight ? *consumers.front() : *producer);
      const auto bytes = static_cast<double>(graph[value].type.bytes());
      if (isWeight) weightBytes[first] += bytes;
      if (flow.isMadeBy(value, OpKind::Constant)) continue;
      for (std::int64_t at = first + 1; at <= stageOf(*consumers.back()); ++at) {
        crossing_[at] += bytes;
        sharedVariables_[at] += isWeight ? 1 : 0;
      }
    }
    return weightBytes;
  }

  Costs before_{0};  ///< The cost of the ops before each position.
  Costs weightsBefore_{0};
  Costs crossing_;        ///< Bytes.
  Ints sharedVariables_;  ///< Those used on both sides, which a pipeline cannot copy.
};

}  // namespace

Ints balancedCuts(const Program& program, GraphId graph, const StepOptions& options) {
  const std::vector<double>& ratios = options.splitRatios;
  if (!ratios.empty() && (std::ssize(ratios) != options.ipus || !(std::ranges::min(ratios) > 0))) {
    throw Error("the split ratios must be {} positive numbers, one per IPU", options.ipus);
  }
  if (options.ipus == 1) return {};
  const Line line(program, graph, options);
  const std::int64_t parts = std::min(options.ipus, line.length());
  const double room =
      line.roomFor(parts, options.roomForWeights ? std::max<double>(*options.roomForWeights, 1) : INFINITY);
  Ints cuts;
  for (std::int64_t part = 0; part + 1 < parts; ++part) {
    const std::int64_t from = cuts.empty() ? 0 : cuts.back();
    const double share = ratios.empty() ? 1 / static_cast<double>(parts - part)
                                        : ratios[part] / std::reduce(ratios.begin() + part, ratios.begin() + parts);
    const std::int64_t later = parts - part - 1;
    const std::int64_t last = std::clamp(line.reachFrom(from, room), from + 1, line.length() - later);
    cuts.push_back(
        line.cut(from, share, std::clamp(line.startBefore(line.length(), room, later), from + 1, last), last));
  }
  return cuts;
}

}  // namespace tilestep::passes
