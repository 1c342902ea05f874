#include "ir/passes/parallel/placement.h"

#include <algorithm>
#include <map>

#include "ir/passes/editing.h"
#include "ir/passes/memory/periods.h"
#include "ir/passes/parallel/balanced_cut.h"
#include "ir/passes/refusal.h"

namespace tilestep::passes {
namespace {

/// The ops that need a place of their own.
template <class AnyGraph>
auto workOf(AnyGraph& graph) {
  std::vector<decltype(&graph.ops.front())> work;
  for (auto& op : graph.ops) {
    if (!isSource(op)) work.push_back(&op);
  }
  return work;
}

bool hasIpu(const Op* op) { return op->context.ipu.has_value(); }
bool hasStage(const Op* op) { return op->context.stage.has_value(); }

/// The first few of the ops that `matches`, on one line.
template <class Predicate>
std::string listOf(const std::vector<const Op*>& ops, Predicate matches) {
  constexpr int limit = 8;
  std::string list;
  int count = 0;
  for (const Op* op : ops) {
    if (matches(op) && ++count <= limit) list += (count > 1 ? ", " : "") + describe(*op);
  }
  std::ranges::replace(list, '\n', ' ');
  return count > limit ? fmt::format("{} and {} more", list, count - limit) : list;
}

void checkCuts(const Ints& cuts, std::int64_t ipus, std::int64_t limit) {
  if (std::ssize(cuts) >= ipus) {
    throw Error("{} cuts need {} IPUs, but there are {}", cuts.size(), cuts.size() + 1, ipus);
  }
  if (cuts.front() <= 0 || cuts.back() >= limit ||
      std::ranges::adjacent_find(cuts, std::greater_equal{}) != cuts.end()) {
    throw Error("the cuts {} must ascend, from at least 1 to at most {}", toString(cuts), limit - 1);
  }
}

void shardAutomatically(Step& step, GraphId graph, const StepOptions& options) {
  const std::vector<Op*> work = workOf(step.program[graph]);
  if (options.pipelining != Pipelining::Off && std::ranges::any_of(work, hasStage)) {
    for (Op* op : work) op->context.ipu = stageOf(*op) % options.ipus;
    return;
  }
  step.cutLimit = std::ssize(work);
  if (options.strict && step.cutLimit < options.ipus) {
    throw Error("[AutoVirtualGraph] Couldn't find enough splits for {} IPUs: the model has {} ops. Use fewer IPUs",
                options.ipus, step.cutLimit);
  }
  if (!options.cuts.empty()) checkCuts(options.cuts, options.ipus, step.cutLimit);
  step.cuts = options.cuts.empty() ? balancedCuts(step.program, graph, options) : options.cuts;
  for (std::int64_t i = 0; i < step.cutLimit; ++i) {
    work[i]->context.ipu = std::ranges::upper_bound(step.cuts, i) - step.cuts.begin();
  }
}

/// An op with neither a phase nor an IPU follows the one before it.
void shardByPhase(Graph& graph, const StepOptions& options) {
  const std::int64_t ipus = options.ipus;
  std::int64_t ipu = 0;
  for (Op* op : workOf(graph)) {
    if (const auto phase = op->context.annotations.executionPhase) ipu = (*phase % ipus + ipus) % ipus;
    if (options.hasPhases() && op->context.ipu.value_or(ipu) % ipus != ipu) {
      throw Refusal("phase_on_wrong_ipu", "{} is on IPU {}, but its execution phase, {}, has its turn on IPU {}",
                    describe(*op), *op->context.ipu, periodOf(*op), ipu);
    }
    op->context.ipu = ipu = op->context.ipu.value_or(ipu);
  }
}

void checkStagesFollowData(const Graph& graph) {
  const Dataflow flow(graph);
  for (const Op* op : workOf(graph)) {
    for (const ValueId input : operandsOf(*op)) {
      const Op* producer = flow.producerOf(input);
      if (producer == nullptr || stageOf(*producer) <= stageOf(*op)) continue;
      throw Refusal("stage_order",
                    "'{}' is used before it is made: {} makes it in stage {}, and {} uses it in stage {}; the stages "
                    "must ascend with the data",
                    graph[input].name, describe(*producer), stageOf(*producer), describe(*op), stageOf(*op));
    }
  }
}

}  // namespace

void checkIpuAnnotations(const Graph& forward, Sharding sharding) {
  const std::vector<const Op*> work = workOf(forward);
  if (sharding == Sharding::Off || sharding == Sharding::Phases || work.empty()) return;
  if (std::ranges::none_of(work, hasIpu)) {
    if (sharding == Sharding::Auto) return;
    throw Refusal("no_ipus", "no op is annotated with an IPU");
  }
  if (!std::ranges::all_of(work, hasIpu)) {
    throw Refusal("some_ipus", "all ops or none must be annotated with an IPU, but these have none: {}",
                  listOf(work, std::not_fn(hasIpu)));
  }
  const auto isNegative = [](const Op* op) { return *op->context.ipu < 0; };
  if (std::ranges::any_of(work, isNegative)) {
    throw Refusal("negative_ipu", "{} is on a negative IPU", listOf(work, isNegative));
  }
}

void checkStageAnnotations(const Graph& forward, Sharding sharding) {
  const std::vector<const Op*> work = workOf(forward);
  if (std::ranges::none_of(work, hasStage)) return;
  if (!std::ranges::all_of(work, hasStage)) {
    throw Refusal("some_stages", "all ops or none must be annotated with a pipeline stage, but these have none: {}",
                  listOf(work, std::not_fn(hasStage)));
  }
  if (sharding == Sharding::Off || !std::ranges::all_of(work, hasIpu)) return;
  std::map<std::int64_t, std::int64_t> ipuOfStage;
  for (const Op* op : work) {
    const std::int64_t stage = stageOf(*op), ipu = op->context.place().ipu;
    const std::int64_t expected = ipuOfStage.try_emplace(stage, ipu).first->second;
    if (ipu == expected) continue;
    throw Refusal("stage_on_two_ipus", "{} are all in stage {}, but on the IPUs {} and {}; a stage has one IPU",
                  listOf(work, [&](const Op* other) { return stageOf(*other) == stage; }), stage, expected, ipu);
  }
}

void assignPlaces(Step& step, GraphId graph, const StepOptions& options) {
  for (Op& op : step.program[graph].ops) {
    if (isSource(op)) op.context.ipu = op.context.stage = std::nullopt;
  }
  if (options.sharding == Sharding::Auto && std::ranges::none_of(workOf(step.program[graph]), hasIpu)) {
    shardAutomatically(step, graph, options);
  } else if (options.sharding == Sharding::Phases) {
    if (options.hasPhases()) assignPhases(step.program, graph, options.phases.count);
    shardByPhase(step.program[graph], options);
    if (options.pipelining != Pipelining::Off) checkStageAnnotations(step.program[graph], options.sharding);
  }
  for (Op* op : workOf(step.program[graph])) {
    OpContext& context = op->context;
    if (options.sharding == Sharding::Off) context.ipu = 0;
    if (options.pipelining == Pipelining::Off) {
      context.stage = std::nullopt;
    } else if (!context.stage) {
      context.stage = context.ipu;
    }
  }
  checkStagesFollowData(step.program[graph]);
}

Ints compactStages(Graph& graph) {
  const std::vector<Op*> work = workOf(graph);
  std::map<std::int64_t, std::vector<Op*>> stages;
  for (Op* op : work) stages[stageOf(*op)].push_back(op);
  Ints ipus;
  for (const auto& [stage, ops] : stages) {
    const std::int64_t ipu = ops.front()->context.place().ipu;
    if (ipus.empty() || ipus.back() != ipu) ipus.push_back(ipu);
    for (Op* op : ops) op->context.stage = std::ssize(ipus) - 1;
  }
  return ipus.empty() ? Ints{0} : ipus;
}

void placeSources(Graph& graph, bool pipelined) {
  const Dataflow flow(graph);
  for (Op& op : graph.ops) {
    if (!isSource(op) || op.context.ipu) continue;
    const std::vector<const Op*>& consumers = flow.consumersOf(op.outputs[0]);
    const OpContext home =
        consumers.empty()
            ? firstPlaceOf(graph, pipelined)
            : std::ranges::min(consumers, {}, [](const Op* consumer) { return stageOf(*consumer); })->context;
    op.context.ipu = home.ipu;
    op.context.stage = home.stage;
  }
}

OpContext firstPlaceOf(const Graph& graph, bool pipelined) {
  OpContext context{.ipu = 0};
  if (!pipelined) return context;
  context.stage = 0;
  const auto first = std::ranges::find_if(graph.ops, [](const Op& op) { return op.context.stage == 0; });
  if (first != graph.ops.end()) context.ipu = first->context.ipu;
  return context;
}

void sortByStage(Graph& graph) { std::ranges::stable_sort(graph.ops, {}, stageOf); }

void placeSubgraphs(Program& program, GraphId graph) {
  for (Op& op : program[graph].ops) {
    for (GraphId& callee : op.graphs) {
      callee = addCopyOf(program, callee);
      Graph& body = program[callee];
      for (Op& inner : body.ops) {
        inner.context.ipu = op.context.ipu;
        inner.context.stage = op.context.stage;
        inner.context.phase = op.context.phase;
      }
      if (op.context.phase != Phase::Forward) {
        for (ValueInfo& value : body.values) value.name.clear();
      }
      placeSubgraphs(program, callee);
    }
  }
}

}  // namespace tilestep::passes
