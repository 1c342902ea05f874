#include "ir/passes/step_checks.h"

#include <algorithm>

#include "ir/core/error.h"
#include "ir/passes/editing.h"
#include "ir/passes/training/gradient_rules.h"
#include "ir/passes/training/optimizer.h"
#include "ir/passes/training/recompute.h"

namespace tilestep::passes {
namespace {

constexpr std::int64_t maxCount = std::int64_t{1} << 31;

void checkCount(std::string_view what, std::int64_t count) {
  if (count < 1 || count >= maxCount) throw Error("{} must be from 1 to {}, not {}", what, maxCount - 1, count);
}

}  // namespace

void checkOptions(const StepOptions& options) {
  checkCount("the number of batches", options.batches);
  checkCount("the number of inner batches", options.innerBatches);
  checkCount("the number of replicas", options.replicas);
  checkCount("the number of IPUs", options.ipus);
  checkCount("the number of tiles", options.tilesPerIpu);
  for (const Anchor& anchor : options.anchors) {
    if (anchor.type != AnchorType::EveryN) continue;
    if (anchor.period < 1 || options.batches * options.innerBatches % anchor.period != 0) {
      throw Error("Return period must be a factor of the number of micro-batches, but that of '{}' is {}", anchor.name,
                  anchor.period);
    }
  }
}

void checkLossAndRecomputation(const Graph& forward, const StepOptions& options) {
  if (!options.training) return;
  const Training& training = *options.training;
  const ValueId loss = findValue(forward, training.loss);
  if (!loss) {
    std::vector<std::string> names;
    for (const ValueInfo& value : forward.values) names.push_back(value.name);
    throw Error("Could not find loss tensor '{}' in the main graph{}", training.loss, didYouMean(training.loss, names));
  }
  const TensorType& type = forward[loss].type;
  if (type.elements() != 1 || !isDifferentiable(type.dtype)) {
    throw Error("Loss tensor, '{}', must be a scalar tensor of a floating-point type, but is {}", training.loss, type);
  }
  if (training.recomputation != Recomputation::Off && std::ranges::any_of(forward.ops, isTaggedForRecomputation)) {
    throw Error("A mixture of auto and manual recomputation is not supported: drop the tags or autoRecomputation");
  }
  if (training.recomputation == Recomputation::Pipeline && options.pipelining == Pipelining::Off) {
    throw Error("Invalid RecomputationType::Pipeline without pipelining: enable that, or choose another type");
  }
}

void checkPrunedModel(const Program& program, const Graph& forward, const StepOptions& options) {
  if (!options.strict) return;
  if (std::ranges::all_of(forward.ops, isSource)) {
    throw Error("All operations in the main graph were pruned, because no anchor or loss needs them");
  }
  for (const Op& op : forward.ops) {
    if (!options.training || op.kind != OpKind::VariableRead) continue;
    const Variable& variable = program[op.variable()];
    if (isFloat(variable.type.dtype)) continue;
    throw Error("Currently only floating point variable tensors are updatable, but '{}' is {}; make it a constant",
                variable.name, variable.type);
  }
}

std::set<std::int64_t> stagesOf(const Graph& graph) {
  std::set<std::int64_t> stages;
  for (const Op& op : graph.ops) {
    if (op.context.stage) stages.insert(*op.context.stage);
  }
  return stages;
}

void checkPipeline(const Program& program, const Graph& forward, const std::set<std::int64_t>& annotated,
                   const StepOptions& options) {
  if (options.strict && options.sharding == Sharding::Off) {
    throw Error("Pipelining requires the 'virtualGraphMode' session option to be other than VirtualGraphMode::Off");
  }
  const Dataflow flow(forward);
  for (const Op& op : forward.ops) {
    if (op.kind != OpKind::VariableRead) continue;
    const std::vector<const Op*>& users = flow.consumersOf(op.outputs[0]);
    const auto parting =
        std::ranges::find_if(users, [&](const Op* user) { return user->context.ipu != users[0]->context.ipu; });
    if (parting == users.end()) continue;
    throw Error("Can not copy variable tensor {} between virtual graphs when pipelining: put {} and {} on one IPU",
                program[op.variable()].name, describe(*users[0]), describe(**parting));
  }
  if (!options.strict) return;
  if (options.pipelining == Pipelining::Implicit && std::ranges::any_of(forward.ops, isTaggedForRecomputation)) {
    throw Error("When pipelining is enabled, user annotation for recomputation is not allowed: use checkpointOutput");
  }
  for (const std::int64_t stage : range(std::ssize(annotated))) {
    if (annotated.contains(stage)) continue;
    throw Error("The set of pipeline stages for all Ops contains {} stages, but stage {} is missing", annotated.size(),
                stage);
  }
}

void checkPipelineDepth(std::int64_t stages, const StepOptions& options) {
  const bool isInner = accumulates(options) || options.innerBatches > 1;
  const std::int64_t depth = isInner ? options.innerBatches : options.batches;
  if (!options.strict || depth >= stages) return;
  throw Error("For pipelining, depth ({}) must equal at least the number of pipeline stages ({}), but is {}",
              isInner ? "gradient accumulation factor" : "batchesPerStep", stages, depth);
}

void checkAnchoredStashes(const Graph& microBatch, const StepOptions& options) {
  if (!options.strict || options.pipelining != Pipelining::Implicit) return;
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

}  // namespace tilestep::passes
