#include "ir/passes/step.h"

#include <algorithm>

#include "ir/core/error.h"
#include "ir/core/rewrite.h"
#include "ir/passes/copies.h"
#include "ir/passes/editing.h"
#include "ir/passes/host_io.h"
#include "ir/passes/inline_calls.h"
#include "ir/passes/merge_transfers.h"
#include "ir/passes/placement.h"
#include "ir/passes/probes.h"
#include "ir/passes/step_checks.h"
#include "ir/passes/training/backward.h"
#include "ir/passes/training/optimizer.h"
#include "ir/passes/training/recompute.h"

namespace tilestep::passes {
namespace {

/// Removes the ops that neither have a side effect nor lead to a value in `names`. Those values become the results.
void prune(Program& program, GraphId id, const std::vector<std::string>& names) {
  Graph& graph = program[id];
  graph.results.clear();
  const NamedValues named(graph);
  for (const std::string& name : names) {
    if (const ValueId value = named.find(name)) graph.results.push_back(value);
  }
  removeDeadOps(program, id);
}

/// A copy of a micro-batch without its gradients and updates, and without the anchors of those.
GraphId forwardPartOf(Program& program, GraphId microBatch) {
  const GraphId copy = addCopyOf(program, microBatch);
  std::erase_if(program[copy].ops, [](const Op& op) { return op.context.phase != Phase::Forward; });
  removeDeadOps(program, copy);
  return copy;
}

class StepBuilder {
 public:
  StepBuilder(Program model, GraphId forward, const StepOptions& options, const PassObserver& observer)
      : options_(options),
        observer_(observer),
        pipelined_(options.pipelining != Pipelining::Off),
        step_{.program = std::move(model)},
        program_(step_.program),
        parts_{program_.addGraph("prologue"), addCopyOf(program_, forward), program_.addGraph("update"),
               program_.addGraph("epilogue")},
        body_(program_[parts_.microBatch]) {
    program_.replicas = options.replicas;
    program_.entries.clear();
    body_.name = "micro_batch";
  }

  Step build() && {
    place();
    train();
    connectHost();
    route();
    addLoops();
    return std::move(step_);
  }

 private:
  void place() {
    checkIpuAnnotations(body_, options_.sharding);
    if (pipelined_) checkStageAnnotations(body_, options_.sharding);
    inlineCalls(program_, parts_.microBatch);
    assignPlaces(step_, parts_.microBatch, options_);
    checkLossAndRecomputation(body_, options_);
    noteTypes();
    report("placement");

    const std::set<std::int64_t> annotated = stagesOf(body_);
    std::vector<std::string> needed = anchorNames();
    if (options_.training) needed.push_back(options_.training->loss);
    prune(program_, parts_.microBatch, needed);
    checkPrunedModel(program_, body_, options_);
    if (pipelined_) {
      checkPipeline(program_, body_, annotated, options_);
      ipuOfStage_ = compactStages(body_);
    }
    placeSources(body_, pipelined_);
    report("prune");
  }

  void train() {
    if (!options_.training) {
      for (const char* pass : {"autodiff", "recompute", "optimizer"}) report(pass);
      return;
    }
    OptimizerVariables variables(step_, options_.training->optimizer);
    const std::optional<std::int64_t> lossStage = addBackwardPass(program_, parts_.microBatch, options_, variables);
    for (std::int64_t stage = std::ssize(ipuOfStage_); lossStage && stage <= 2 * *lossStage; ++stage) {
      ipuOfStage_.push_back(ipuOfStage_[2 * *lossStage - stage]);
    }
    noteTypes();
    report("autodiff");
    recompute(program_, parts_.microBatch, options_.training->recomputation, lossStage);
    report("recompute");
    addOptimizer(program_, parts_, options_, variables);
    prune(program_, parts_.microBatch, anchorNames());
    prune(program_, parts_.update, anchorNames());
    program_[parts_.update].results.clear();
    if (pipelined_) checkStageAnnotations(body_, options_.sharding);
    report("optimizer");
  }

  void connectHost() {
    sortByStage(body_);
    placeSubgraphs(program_, parts_.microBatch);
    addInputs(step_, parts_.microBatch, options_);
    if (pipelined_) {
      for (const Op& op : body_.ops) step_.stages = std::max(step_.stages, stageOf(op) + 1);
      // With a forward-only entry point, PopART counts the forward and backward work of the loss's stage apart.
      checkPipelineDepth(step_.stages + (hasForwardOnlyEntry() ? 1 : 0), options_);
      checkAnchoredStashes(body_, options_);
    }
    missing_ = addAnchors(step_, parts_, options_.anchors, options_);
    if (hasForwardOnlyEntry()) forwardOnly_ = forwardPartOf(program_, parts_.microBatch);
    report("host-io");
  }

  void route() {
    markProbes(program_);
    step_.reference = program_;
    if (pipelined_) {
      insertCopiesAndStashes(program_, parts_.microBatch, ipuOfStage_, options_.pipelining == Pipelining::Implicit);
      if (forwardOnly_) insertCopiesAndStashes(program_, forwardOnly_, ipuOfStage_, false);
    } else {
      insertCopies(program_, parts_.microBatch);
      if (forwardOnly_) insertCopies(program_, forwardOnly_);
    }
    insertCopies(program_, parts_.update);
    noteTypes();
    if (!missing_.empty()) {  // Restored values exist only now.
      missing_ = addAnchors(step_, parts_, missing_, options_);
      step_.reference = program_;
    }
    if (!missing_.empty()) {
      std::vector<std::string> names;
      for (const auto& [name, type] : step_.types) names.push_back(name);
      std::erase(names, missing_[0].name);
      throw Error("Anchor tensor `{}' not in Ir Tensors. No op of this session makes it{}", missing_[0].name,
                  didYouMean(missing_[0].name, names));
    }
    report("copies");
  }

  void addLoops() {
    addEntries(step_.reference, {options_.batches, options_.innerBatches});
    addEntries(program_, {options_.batches, options_.innerBatches, pipelined_, strategiesOf(step_, options_)});
    const bool hasStaleWeights = options_.training && step_.stages > 1 && options_.innerBatches == 1;
    if (hasStaleWeights) step_.reference = program_;
    if (observer_) observer_("loops", program_, program_.entry("main"));
    if (options_.mergeTransfers) {
      for (Graph& graph : program_.graphs) mergeTransfers(graph);
    }
    if (observer_) observer_("merge", program_, program_.entry("main"));
  }

  void addEntries(Program& program, const LoopSchedule& schedule) const {
    addMainLoops(program, "main", parts_, schedule);
    if (forwardOnly_) {
      const RunParts parts{parts_.prologue, forwardOnly_, program.addGraph("update"), parts_.epilogue};
      addMainLoops(program, forwardOnlyEntryName, parts, schedule);
    }
    removeUnusedGraphs(program);
  }

  bool hasForwardOnlyEntry() const { return options_.training && options_.training->forwardOnlyEntry; }

  std::vector<std::string> anchorNames() const {
    std::vector<std::string> names;
    for (const Anchor& anchor : options_.anchors) names.push_back(anchor.name);
    return names;
  }

  void noteTypes() {
    for (const GraphId graph : {parts_.microBatch, parts_.update}) {
      for (const ValueInfo& value : program_[graph].values) {
        if (!value.name.empty()) step_.types[value.name] = value.type;
      }
    }
    for (const Variable& variable : program_.variables) step_.types[variable.name] = variable.type;
  }

  void report(const std::string& pass) const {
    if (observer_) observer_(pass, program_, parts_.microBatch);
  }

  const StepOptions& options_;
  const PassObserver& observer_;
  bool pipelined_;
  Step step_;
  Program& program_;
  RunParts parts_;
  Graph& body_;  ///< The micro-batch, until the loops are added.
  GraphId forwardOnly_;
  Ints ipuOfStage_;
  std::vector<Anchor> missing_;
};

}  // namespace

const std::vector<std::string>& stepPassNames() {
  static const std::vector<std::string> names{"placement", "prune",  "autodiff", "recompute", "optimizer",
                                              "host-io",   "copies", "loops",    "merge"};
  return names;
}

Step buildStep(Program model, GraphId forward, const StepOptions& options, const PassObserver& observer) {
  checkOptions(options);
  return StepBuilder(std::move(model), forward, options, observer).build();
}

}  // namespace tilestep::passes
