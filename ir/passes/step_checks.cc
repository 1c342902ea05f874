#include "ir/passes/step_checks.h"

#include <algorithm>

#include "ir/passes/editing.h"
#include "ir/passes/refusal.h"
#include "ir/passes/training/gradient_rules.h"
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
  constexpr std::int64_t mostSlices = 4096;
  if (options.batchSerialization.factor > mostSlices || options.phases.count > maxCount) {
    throw Error("a batch has at most {} slices, and a step {} execution phases", mostSlices, maxCount);
  }
  if (options.training && options.training->automaticLossScaling) {
    checkCount("the period of loss scaling", options.training->automaticLossScaling->period);
  }
  for (const Anchor& anchor : options.anchors) {
    if (anchor.type != AnchorType::EveryN) continue;
    if (anchor.period < 1 || options.batches * options.innerBatches % anchor.period != 0) {
      throw Refusal("period", "the period of the anchor '{}' is {}, but must divide the number of micro-batches",
                    anchor.name, anchor.period);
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
    throw Refusal("unknown_loss", "the model has no value '{}' to take as its loss{}", training.loss,
                  didYouMean(training.loss, names));
  }
  const TensorType& type = forward[loss].type;
  if (type.elements() != 1 || (!isDifferentiable(type.dtype) && type.dtype != DType::Int32)) {
    throw Refusal("loss_type", "the loss '{}' must be one float or int32, but is {}", training.loss, type);
  }
  if (training.recomputation != Recomputation::Off && std::ranges::any_of(forward.ops, isTaggedForRecomputation)) {
    throw Refusal("mixed_recomputation", "ops are annotated for recomputation, so it cannot be automatic too");
  }
  if (training.recomputation == Recomputation::Pipeline && options.pipelining == Pipelining::Off) {
    throw Refusal("recomputation_without_pipeline", "recomputing whole stages needs a pipeline");
  }
}

std::set<std::int64_t> stagesOf(const Graph& graph) {
  std::set<std::int64_t> stages;
  for (const Op& op : graph.ops) {
    if (op.context.stage) stages.insert(*op.context.stage);
  }
  return stages;
}

void checkPipeline(const Program& program, const Graph& forward) {
  const Dataflow flow(forward);
  for (const Op& op : forward.ops) {
    if (op.kind != OpKind::VariableRead) continue;
    const std::vector<const Op*>& users = flow.consumersOf(op.outputs[0]);
    const auto parting =
        std::ranges::find_if(users, [&](const Op* user) { return user->context.ipu != users[0]->context.ipu; });
    if (parting == users.end()) continue;
    throw Refusal("weight_on_two_ipus", "a pipeline cannot share the weight '{}' between IPUs: put {} and {} on one",
                  program[op.variable()].name, describe(*users[0]), describe(**parting));
  }
}

}  // namespace tilestep::passes
