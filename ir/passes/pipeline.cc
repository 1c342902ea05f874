// The one list of passes is at the end of this file. Each entry only joins a rewrite to the state that they share.

#include "ir/passes/pipeline.h"

#include <array>

#include "ir/core/rewrite.h"
#include "ir/core/verifier.h"
#include "ir/passes/aliasing/functionalize.h"
#include "ir/passes/aliasing/residence.h"
#include "ir/passes/carry.h"
#include "ir/passes/copies.h"
#include "ir/passes/editing.h"
#include "ir/passes/fold.h"
#include "ir/passes/host_io.h"
#include "ir/passes/inline_calls.h"
#include "ir/passes/memory/relocation.h"
#include "ir/passes/memory/serialize_batch.h"
#include "ir/passes/memory/serialize_products.h"
#include "ir/passes/memory/stream_weights.h"
#include "ir/passes/merge_transfers.h"
#include "ir/passes/parallel/placement.h"
#include "ir/passes/parallel/tensor_parallel.h"
#include "ir/passes/popart_rules.h"
#include "ir/passes/precision.h"
#include "ir/passes/probes.h"
#include "ir/passes/refusal.h"
#include "ir/passes/simplify.h"
#include "ir/passes/sink.h"
#include "ir/passes/step_checks.h"
#include "ir/passes/training/backward.h"
#include "ir/passes/training/loss_scaling.h"
#include "ir/passes/training/optimizer.h"
#include "ir/passes/training/recompute.h"

namespace tilestep::passes {
namespace {

struct Compilation {
  Compilation(Source source, const RunOptions& runOptions, const Evaluator& evaluate)
      : options(std::move(source.step)),
        run(runOptions),
        evaluator(evaluate),
        step{.program = std::move(source.program)} {
    if (source.reference) step.reference = std::move(*source.reference);
    if (!source.forward) return;
    weightCount = std::ssize(program.variables);
    checkOptions(options);
    parts = {program.addGraph("prologue"), addCopyOf(program, source.forward), program.addGraph("update"),
             program.addGraph("epilogue")};
    program.replicas = options.replicas;
    program.entries.clear();
    body().name = "micro_batch";
    if (options.training) {
      variables.emplace(step, options.training->optimizer, options.training->automaticLossScaling.has_value());
    }
  }

  bool isModel() const { return static_cast<bool>(parts.microBatch); }
  bool isPipelined() const { return options.pipelining != Pipelining::Off; }
  /// The micro-batch, until the loops are added.
  Graph& body() { return program[parts.microBatch]; }

  const StepOptions options;
  const RunOptions& run;
  const Evaluator& evaluator;
  Step step;
  Program& program = step.program;

  RunParts parts;
  GraphId forwardOnly;
  Ints ipuOfStage;
  std::optional<OptimizerVariables> variables;
  BackwardPass backward;
  std::vector<Anchor> missingAnchors;
  std::int64_t weightCount = 0;  ///< The model's own variables, which come first.
  std::set<VariableId> splitConstants;
  std::optional<Relocation> relocation;
  bool orderDependsOnSkew = false;  ///< A pipeline changes results, so the reference must have it too.
};

std::vector<std::string> anchorNames(const StepOptions& options) {
  std::vector<std::string> names;
  for (const Anchor& anchor : options.anchors) names.push_back(anchor.name);
  return names;
}

/// Removes the ops that neither have a side effect nor lead to a value in `names`. Those values become the results.
void keepOnly(Program& program, GraphId id, const std::vector<std::string>& names) {
  Graph& graph = program[id];
  graph.results.clear();
  const NamedValues named(graph);
  for (const std::string& name : names) {
    if (const ValueId value = named.find(name)) graph.results.push_back(value);
  }
  removeDeadOps(program, id);
}

void noteTypes(Compilation& c) {
  for (const GraphId graph : {c.parts.microBatch, c.parts.update}) {
    for (const ValueInfo& value : c.program[graph].values) {
      if (!value.name.empty()) c.step.types[value.name] = value.type;
    }
  }
  for (const Variable& variable : c.program.variables) c.step.types[variable.name] = variable.type;
}

std::vector<std::string> neededNames(const StepOptions& options) {
  std::vector<std::string> needed = anchorNames(options);
  if (options.training) needed.push_back(options.training->loss);
  return needed;
}

void foldModel(Compilation& c) {
  checkIpuAnnotations(c.body(), c.options.sharding);
  if (c.isPipelined()) checkStageAnnotations(c.body(), c.options.sharding);
  if (c.options.strict) popart::checkModel(c.program, c.parts.microBatch, neededNames(c.options), c.options);
  noteTypes(c);
  if (c.options.folds) fold(c.program, c.parts.microBatch, c.evaluator);
}

void place(Compilation& c) {
  inlineCalls(c.program, c.parts.microBatch);
  assignPlaces(c.step, c.parts.microBatch, c.options);
  checkLossAndRecomputation(c.body(), c.options);
  noteTypes(c);
}

void prune(Compilation& c) {
  const std::set<std::int64_t> annotated = stagesOf(c.body());
  keepOnly(c.program, c.parts.microBatch, neededNames(c.options));
  if (c.options.strict) popart::checkPrunedModel(c.program, c.body(), annotated, c.options);
  if (c.isPipelined()) {
    checkPipeline(c.program, c.body());
    c.ipuOfStage = compactStages(c.body());
  }
  placeSources(c.body(), c.isPipelined());
}

void differentiate(Compilation& c) {
  c.backward = addBackwardPass(c.program, c.parts.microBatch, c.options, *c.variables);
  const std::optional<std::int64_t> turn = c.backward.lossStage;
  for (std::int64_t stage = std::ssize(c.ipuOfStage); turn && stage <= 2 * *turn; ++stage) {
    c.ipuOfStage.push_back(c.ipuOfStage[2 * *turn - stage]);
  }
  noteTypes(c);
}

void recomputeForward(Compilation& c) { recompute(c.program, c.parts.microBatch, c.options, c.backward.lossStage); }

/// Keeps the anchored values of the backward pass through the passes that remove what is dead.
void holdAnchors(Compilation& c) {
  const NamedValues named(c.body());
  for (const std::string& name : anchorNames(c.options)) {
    if (const ValueId value = named.find(name)) c.body().results.insert(c.body().results.begin(), value);
  }
}

void serialize(Compilation& c) {
  holdAnchors(c);
  serializeProducts(c.program, c.parts.microBatch);
  if (c.options.batchSerialization.factor > 1) serializeBatch(c.step, c.parts.microBatch, c.options);
}

void optimize(Compilation& c) {
  const bool spansStages = addOptimizer(c.program, c.parts, c.backward.gradientsIn(c.body()), c.options, *c.variables,
                                        Locator(c.options, c.step));
  c.orderDependsOnSkew = spansStages || c.options.innerBatches == 1;
  keepOnly(c.program, c.parts.microBatch, anchorNames(c.options));
  keepOnly(c.program, c.parts.update, anchorNames(c.options));
  c.program[c.parts.update].results.clear();
  if (c.isPipelined()) checkStageAnnotations(c.body(), c.options.sharding);
}

void scaleLoss(Compilation& c) {
  if (c.options.training->automaticLossScaling) {
    adaptLossScale(c.program, c.parts, c.options, c.variables->scaleFactor());
  }
}

/// A copy of a micro-batch without its gradients and updates, and without the anchors of those.
GraphId forwardPartOf(Program& program, GraphId microBatch) {
  const GraphId copy = addCopyOf(program, microBatch);
  std::erase_if(program[copy].ops, [](const Op& op) { return op.context.phase != Phase::Forward; });
  removeDeadOps(program, copy);
  return copy;
}

void connectHost(Compilation& c) {
  sortByStage(c.body());
  placeSubgraphs(c.program, c.parts.microBatch);
  addInputs(c.step, c.parts.microBatch, c.options);
  if (c.isPipelined()) {
    for (const Op& op : c.body().ops) c.step.stages = std::max(c.step.stages, stageOf(op) + 1);
    if (c.options.strict) popart::checkSchedule(c.body(), c.step.stages, c.options);
  }
  c.missingAnchors = addAnchors(c.step, c.parts, c.options.anchors, c.options);
  if (c.options.training && c.options.training->forwardOnlyEntry) {
    c.forwardOnly = forwardPartOf(c.program, c.parts.microBatch);
  }
}

void setReferenceAside(Compilation& c) {
  if (!c.step.reference.graphs.empty()) return;
  markProbes(c.program);
  c.step.reference = c.program;
}

/// Splitting and streaming work on primitives, and on weights that are folded as far as they will be.
void splitTensors(Compilation& c) {
  if (c.run.tensorParallel == 1 && !c.options.streamedBytes) return;
  const std::vector<GraphId> graphs{c.parts.microBatch, c.parts.update, c.parts.prologue, c.parts.epilogue};
  decompose(c.program, graphs);
  simplify(c.program, graphs, c.evaluator);
  if (c.run.tensorParallel > 1) c.splitConstants = splitOverTeams(c.step, graphs, c.run.tensorParallel, c.run.partials);
}

void stream(Compilation& c) {
  if (c.options.streamedBytes) streamWeights(c.program, c.parts.microBatch, c.splitConstants, c.options);
}

void locate(Compilation& c) {
  c.relocation.emplace(c.step, c.options, c.parts, c.forwardOnly, c.weightCount, c.backward.weights).dividePeriods();
}

void route(Compilation& c) {
  if (c.isPipelined()) {
    insertCopiesAndStashes(c.program, c.parts.microBatch, c.ipuOfStage, c.options.pipelining == Pipelining::Implicit);
    if (c.forwardOnly) insertCopiesAndStashes(c.program, c.forwardOnly, c.ipuOfStage, false);
  } else {
    insertCopies(c.program, c.parts.microBatch);
    if (c.forwardOnly) insertCopies(c.program, c.forwardOnly);
  }
  insertCopies(c.program, c.parts.update);
  noteTypes(c);
  if (c.missingAnchors.empty()) return;

  // Restored values exist only now.
  c.missingAnchors = addAnchors(c.step, c.parts, c.missingAnchors, c.options);
  c.step.reference = c.program;
  if (c.missingAnchors.empty()) return;
  const std::string& missing = c.missingAnchors[0].name;
  std::vector<std::string> names;
  for (const auto& [name, type] : c.step.types) names.push_back(name);
  std::erase(names, missing);
  throw Refusal("unknown_output", "no op makes the output '{}'{}", missing, didYouMean(missing, names));
}

void addEntries(const Compilation& c, Program& program, const LoopSchedule& schedule) {
  addMainLoops(program, "main", c.parts, schedule);
  if (c.forwardOnly) {
    const RunParts parts{c.parts.prologue, c.forwardOnly, program.addGraph("update"), c.parts.epilogue};
    addMainLoops(program, forwardOnlyEntryName, parts, schedule);
  }
  removeUnusedGraphs(program);
}

void addLoops(Compilation& c) {
  const StepOptions& options = c.options;
  addEntries(c, c.step.reference, {options.batches, options.innerBatches});
  addEntries(c, c.program, {options.batches, options.innerBatches, c.isPipelined(), strategiesOf(c.step, options)});
  if (c.orderDependsOnSkew && c.step.stages > 1) c.step.reference = c.program;
}

void merge(Compilation& c) {
  if (!c.options.mergeTransfers) return;
  for (Graph& graph : c.program.graphs) mergeTransfers(graph);
}

void finish(Compilation& c) {
  simplify(c.program, c.evaluator);
  verify(c.program);
}

enum class Needs : std::uint8_t { Anything, Model, Training };

struct Pass {
  std::string_view name;
  Needs needs;
  void (*run)(Compilation&);
};

constexpr auto passes = std::to_array<Pass>({
    {"residence", Needs::Anything, [](Compilation& c) { resolveReferences(c.program); }},
    {"functionalize", Needs::Anything, [](Compilation& c) { functionalize(c.program); }},
    {"fold", Needs::Model, foldModel},
    {"precision", Needs::Model,
     [](Compilation& c) { narrowPrecision(c.program, c.parts.microBatch, c.run, c.evaluator); }},
    {"sink", Needs::Model, [](Compilation& c) { sinkWeightWork(c.program, c.parts.microBatch); }},
    {"carry", Needs::Model, [](Compilation& c) { holdCarriedInputs(c.step, c.parts.microBatch, c.options); }},
    {"placement", Needs::Model, place},
    {"prune", Needs::Model, prune},
    {"autodiff", Needs::Training, differentiate},
    {"recompute", Needs::Training, recomputeForward},
    {"serialise", Needs::Model, serialize},
    {"optimizer", Needs::Training, optimize},
    {"loss-scaling", Needs::Training, scaleLoss},
    {"host-io", Needs::Model, connectHost},
    {"reference", Needs::Anything, setReferenceAside},
    {"tensor-parallel", Needs::Model, splitTensors},
    {"locations", Needs::Model, locate},
    {"sharding", Needs::Model, [](Compilation& c) { c.relocation->shard(); }},
    {"collectives", Needs::Model, [](Compilation& c) { c.relocation->mergeCollectives(); }},
    {"offload", Needs::Model, [](Compilation& c) { c.relocation->offload(); }},
    {"streaming", Needs::Model, stream},
    {"copies", Needs::Model, route},
    {"loops", Needs::Model, addLoops},
    {"merge", Needs::Model, merge},
    {"decompose", Needs::Anything, [](Compilation& c) { decompose(c.program); }},
    {"simplify", Needs::Anything, finish},
});

}  // namespace

std::vector<std::string> passNames() {
  std::vector<std::string> names;
  for (const Pass& pass : passes) names.emplace_back(pass.name);
  return names;
}

Step runPasses(Source source, const RunOptions& options, const Evaluator& evaluator, const Watch& watch) {
  Compilation c(std::move(source), options, evaluator);
  for (const Pass& pass : passes) {
    if (pass.needs == Needs::Anything || (c.isModel() && (pass.needs == Needs::Model || c.options.training))) {
      pass.run(c);
    }
    if (watch.observer) {
      watch.observer(pass.name, c.program, c.program.entries.empty() ? c.parts.microBatch : c.program.entry("main"));
    }
    if (pass.name == watch.last) break;
  }
  return std::move(c.step);
}

}  // namespace tilestep::passes
