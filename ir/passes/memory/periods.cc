#include "ir/passes/memory/periods.h"

#include <algorithm>

#include "ir/passes/editing.h"
#include "ir/passes/ordering.h"
#include "ir/passes/refusal.h"

namespace tilestep::passes {
namespace {

/// By op: the bytes of the variables and constants that it is the first to read.
Ints weightBytesOf(const Graph& graph) {
  const Dataflow flow(graph);
  Ints bytes(graph.ops.size(), 0);
  for (const Op& op : graph.ops) {
    if (!isSource(op) || flow.consumersOf(op.outputs[0]).empty()) continue;
    bytes[flow.consumersOf(op.outputs[0]).front() - graph.ops.data()] += graph[op.outputs[0]].type.bytes();
  }
  return bytes;
}

void settleInPeriods(Program& program, GraphId graph, const std::vector<std::optional<std::int64_t>>& periods) {
  std::vector<std::optional<Turn>> wanted;
  for (const auto& period : periods) wanted.push_back(period ? std::optional(Turn{*period, 0}) : std::nullopt);
  const std::vector<Turn> turns = reorder(program, graph, wanted);
  for (std::size_t i = 0; i < turns.size(); ++i) {
    program[graph].ops[i].context.annotations.executionPhase = turns[i].first;
  }
}

}  // namespace

void assignPhases(Program& program, GraphId graph, std::int64_t count) {
  const Ints bytes = weightBytesOf(program[graph]);
  double share = 0;
  for (const std::int64_t each : bytes) share += static_cast<double>(each);
  share /= static_cast<double>(count);

  std::vector<std::optional<std::int64_t>> phases;
  std::int64_t open = 0, filled = 0;
  for (const Op& op : program[graph].ops) {
    const std::int64_t own = bytes[phases.size()];
    std::optional<std::int64_t>& phase = phases.emplace_back();
    if (isSource(op)) continue;
    phase = op.context.annotations.executionPhase;
    if (phase && (*phase < 0 || *phase >= count)) {
      throw Refusal("phase_out_of_range", "the last execution phase is {}, but {} is in phase {}", count - 1,
                    describe(op), *phase);
    }
    if (own > 0 && filled > 0 && static_cast<double>(filled + own) > share && open + 1 < count) {
      ++open;
      filled = 0;
    }
    filled += own;
    phase = phase.value_or(open);
  }
  settleInPeriods(program, graph, phases);
}

std::optional<std::int64_t> periodWantedBy(const Op& op, const StepOptions& options) {
  if (isSource(op)) return std::nullopt;
  if (options.hasPhases()) return op.context.annotations.executionPhase;
  return 2 * stageOf(op) + (op.context.phase == Phase::Forward ? 0 : 1);
}

void orderByPeriod(Program& program, GraphId microBatch, const StepOptions& options) {
  std::vector<std::optional<std::int64_t>> periods;
  for (const Op& op : program[microBatch].ops) periods.push_back(periodWantedBy(op, options));
  settleInPeriods(program, microBatch, periods);
}

}  // namespace tilestep::passes
