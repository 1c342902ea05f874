#include "ir/passes/popart_rules.h"

#include "ir/base/error.h"
#include "ir/passes/editing.h"
#include "ir/passes/training/optimizer.h"
#include "ir/passes/training/recompute.h"

namespace tilestep::passes::popart {
namespace {

void checkDepth(std::int64_t stages, const StepOptions& options) {
  // With a forward-only entry point, PopART counts the forward and backward work of the loss's stage apart.
  if (options.training && options.training->forwardOnlyEntry) ++stages;
  const bool isInner = accumulates(options) || options.innerBatches > 1;
  const std::int64_t depth = isInner ? options.innerBatches : options.batches;
  if (depth >= stages) return;
  throw Error("For pipelining, depth ({}) must equal at least the number of pipeline stages ({}), but is {}",
              isInner ? "gradient accumulation factor" : "batchesPerStep", stages, depth);
}

void checkAnchoredStashes(const Graph& microBatch, const StepOptions& options) {
  const Dataflow flow(microBatch);
  const NamedValues named(microBatch);
  for (const Anchor& anchor : options.anchors) {
    const ValueId value = named.find(anchor.name);
    if (!value || isSource(*flow.producerOf(value))) continue;
    for (const Op* user : flow.consumersOf(value)) {
      if (user->context.phase != Phase::Recompute || user->context.ipu != flow.producerOf(value)->context.ipu) continue;
      throw Error("A recompute Op consumes a stashed Tensor, '{}', which therefore cannot be anchored", anchor.name);
    }
  }
}

}  // namespace

void checkModel(const Program& program, GraphId forward, const std::vector<std::string>& needed,
                const StepOptions& options) {
  const Graph& graph = program[forward];
  const Dataflow flow(graph);
  const NamedValues named(graph);
  const auto isComputed = [&](const std::string& name) {
    const ValueId value = named.find(name);
    // A loss that is missing has an error of its own.
    if (!value) return options.training && name == options.training->loss;
    return flow.producerOf(value) != nullptr && !isSource(*flow.producerOf(value));
  };
  const auto mustRun = [&](const Op& op) { return hasSideEffects(program, op); };
  if (std::ranges::none_of(needed, isComputed) && std::ranges::none_of(graph.ops, mustRun)) {
    throw Error("All operations in the main graph were pruned, because no anchor or loss needs them");
  }
}

void checkPrunedModel(const Program& program, const Graph& forward, const std::set<std::int64_t>& annotated,
                      const StepOptions& options) {
  std::set<VariableId> overwritten;
  for (const Op& op : forward.ops) {
    if (op.kind == OpKind::VariableWrite) overwritten.insert(op.variable());
  }
  for (const Op& op : forward.ops) {
    if (!options.training || op.kind != OpKind::VariableRead || overwritten.contains(op.variable())) continue;
    const Variable& variable = program[op.variable()];
    if (isFloat(variable.type.dtype)) continue;
    throw Error("Currently only floating point variable tensors are updatable, but '{}' is {}; make it a constant",
                variable.name, variable.type);
  }
  if (options.pipelining == Pipelining::Off) return;
  if (options.sharding == Sharding::Off) {
    throw Error("Pipelining requires the 'virtualGraphMode' session option to be other than VirtualGraphMode::Off");
  }
  if (options.pipelining == Pipelining::Implicit && std::ranges::any_of(forward.ops, isTaggedForRecomputation)) {
    throw Error("When pipelining is enabled, user annotation for recomputation is not allowed: use checkpointOutput");
  }
  for (const std::int64_t stage : range(std::ssize(annotated))) {
    if (annotated.contains(stage)) continue;
    throw Error("The set of pipeline stages for all Ops contains {} stages, but stage {} is missing", annotated.size(),
                stage);
  }
}

void checkSchedule(const Graph& microBatch, std::int64_t stages, const StepOptions& options) {
  checkDepth(stages, options);
  if (options.pipelining == Pipelining::Implicit) checkAnchoredStashes(microBatch, options);
}

}  // namespace tilestep::passes::popart
