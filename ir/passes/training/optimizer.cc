#include "ir/passes/training/optimizer.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/base/error.h"
#include "ir/passes/editing.h"
#include "ir/passes/memory/merge_collectives.h"
#include "ir/passes/reserved_names.h"
#include "ir/passes/training/accumulation.h"
#include "ir/passes/training/update_order.h"

namespace tilestep::passes {
namespace {

std::vector<TrainedWeight> trainedWeights(const Insertion& body, const Gradients& gradients, const StepOptions& options,
                                          const Locator& locator) {
  std::map<VariableId, std::vector<const Op*>> reads;
  for (const Op& op : body.old.ops) {
    if (op.kind == OpKind::VariableRead) reads[op.variable()].push_back(&op);
  }
  std::vector<TrainedWeight> weights;
  for (const auto& [id, gradient] : gradients) {
    const Variable& variable = body.builder.program()[id];
    const std::string& name = variable.name;
    // A micro-batch may have lost the read of a weight that only its own gradient depended on.
    const Op* const naming = body.flow.producerOf(gradient);
    if (reads[id].size() > 1) {
      throw Error("the weight '{}' is read twice; to be trained it must be read once, and that value shared", name);
    }
    const Op* const read = reads[id].empty() ? naming : reads[id].front();
    OpContext context = contextBeside(naming->context, "VarUpdate", name);
    context.ipu = read->context.ipu;
    context.tileSet = locator.updatingTilesOf(name, variable.type.elements());
    context.phase = Phase::Update;
    const Op* last = std::max(read, body.flow.producerOf(naming->inputs[0]));
    for (const Op* user : body.flow.consumersOf(read->outputs[0])) last = std::max(last, user);
    weights.push_back({.variable = id,
                       .name = name,
                       .type = variable.type,
                       .context = context,
                       .sharers = options.sharersOf(name),
                       .naming = naming,
                       .last = last,
                       .averages = options.training->reduction == GradientReduction::RunningMean});
  }
  return weights;
}

std::vector<const TrainedWeight*> membersOf(const ClipGroup& group, const std::vector<TrainedWeight>& weights) {
  std::vector<std::string> names;
  std::map<std::string_view, const TrainedWeight*> named;
  for (const TrainedWeight& weight : weights) {
    names.push_back(weight.name);
    named.try_emplace(weight.name, &weight);
  }
  std::vector<const TrainedWeight*> members;
  for (const std::string& name : group.weights.value_or(names)) {
    const auto found = named.find(name);
    if (found == named.end()) {
      throw Error("cannot clip '{}': it is no trained weight{}", name, didYouMean(name, names));
    }
    members.push_back(found->second);
  }
  return members;
}

/// Takes each weight from its gradient to its new value, as far as can be before it starts on the next.
class Updater {
 public:
  Updater(Builder& builder, OptimizerVariables& variables, const StepOptions& options,
          const std::vector<UpdateGroup>& groups)
      : builder_(builder), variables_(variables), options_(options) {
    for (const UpdateGroup& group : groups) {
      for (const TrainedWeight* weight : group) groups_[weight] = &group;
    }
  }

  void clip(const std::vector<const TrainedWeight*>& members, double maxNorm) {
    Value total;
    for (const TrainedWeight* weight : members) {
      if (options_.innerBatches == 1 && weight->context.stage != members.front()->context.stage) {
        throw Error(
            "cannot clip '{}' and '{}' together, because the pipeline updates them in different stages; accumulate "
            "gradients, so that the update follows the pipeline",
            members.front()->name, weight->name);
      }
      begin(*weight);
      enter(*weight, "ClipNorm");
      const Value squares = squaredNorm(clipped(*weight));
      total = total ? total + convert(squares, total.dtype()) : squares;
    }
    if (members.empty()) return;
    const Value factor = maxNorm / maximum(sqrt(total), maxNorm);
    for (const TrainedWeight* weight : members) updates_.at(weight).factors.push_back(factor);
  }

  void finish(const TrainedWeight& weight) {
    isClipping_ = false;
    begin(weight);
    enter(weight, "VarUpdate");
    updates_.at(&weight).pending.finish(clipped(weight));
    if (weight.isInVelocity) return;
    for (const VariableId id : weight.accumulators) builder_.write(id, builder_.fill(builder_.program()[id].type, 0));
  }

 private:
  struct Update {
    PendingUpdate pending;
    Values factors;  ///< Of the groups that have clipped it so far.
  };

  void enter(const TrainedWeight& weight, const char* type) {
    builder_.context = weight.context;
    builder_.context.origin.type = type;
    // All rounds wait for the norms.
    if (isClipping_ && options_.innerBatches > 1) builder_.context.annotations.executionPhase = 0;
  }

  void reduceOverReplicas(const UpdateGroup& group) {
    Values gradients;
    for (const TrainedWeight* weight : group) {
      enter(*weight, "VarUpdate");
      gradients.push_back(weight->accumulators.empty() ? builder_.value(weight->naming->inputs[0])
                                                       : readAccumulated(builder_, *weight));
    }
    const TrainedWeight& first = *group.front();
    enter(first, "ReplicatedAllReduce");
    if (!first.isReduced && first.sharers.size > 1) {
      gradients =
          throughOneCollective(OpKind::AllReduce, gradients, [&](Value x) { return reducedOverSharers(first, x); });
    }
    for (std::size_t i = 0; i < group.size(); ++i) reduced_[group[i]] = gradients[i];
  }

  void begin(const TrainedWeight& weight) {
    if (updates_.contains(&weight)) return;
    if (!reduced_.contains(&weight)) reduceOverReplicas(*groups_.at(&weight));
    enter(weight, "VarUpdate");
    const Value sum = reduced_.at(&weight);
    const bool divides = options_.training->reduction == GradientReduction::Mean && !weight.isInVelocity;
    const double divisor = divides ? static_cast<double>(options_.innerBatches * weight.sharers.size) : 1;
    if (!weight.isInVelocity) {
      expose(divides ? convert(widen(sum) / divisor, sum.dtype()) : sum, prefix::reduced + weight.name);
    }
    updates_[&weight] = {beginUpdate(builder_, variables_, weight.variable, {sum, divisor, weight.isInVelocity})};
  }

  /// The factors are applied where the gradient is needed, so that no scaled copy of it waits in between.
  Value clipped(const TrainedWeight& weight) const {
    const Update& update = updates_.at(&weight);
    Value gradient = update.pending.clippable;
    for (const Value factor : update.factors) gradient = gradient * convert(factor, gradient.dtype());
    return gradient;
  }

  Builder& builder_;
  OptimizerVariables& variables_;
  const StepOptions& options_;
  std::map<const TrainedWeight*, const UpdateGroup*> groups_;
  std::map<const TrainedWeight*, Value> reduced_;
  std::map<const TrainedWeight*, Update> updates_;
  bool isClipping_ = true;
};

}  // namespace

bool addOptimizer(Program& program, const RunParts& parts, const Gradients& gradients, const StepOptions& options,
                  OptimizerVariables& variables, const Locator& locator) {
  Insertion body(program, parts.microBatch);
  std::vector<TrainedWeight> weights = trainedWeights(body, gradients, options, locator);
  Accumulation accumulation(body, variables, options, locator);
  for (TrainedWeight& weight : weights) {
    if (accumulates(options)) accumulation.add(weight);
  }

  const Training& training = *options.training;
  Builder perBatch(program, parts.update);
  const std::vector<UpdateGroup> groups = orderUpdates(weights, options, locator);
  Updater updater(options.innerBatches > 1 ? perBatch : body.atEnd(), variables, options, groups);
  for (const ClipGroup& group : training.optimizer.clipping) updater.clip(membersOf(group, weights), group.maxNorm);
  const bool isEager = (!training.delaysUpdates || options.hasPhases()) && training.optimizer.clipping.empty();
  for (const UpdateGroup& group : groups) {
    if (isEager) body.after(*std::ranges::max(group, {}, &TrainedWeight::last)->last);
    for (const TrainedWeight* weight : group) updater.finish(*weight);
  }
  body.finish();
  return accumulation.spansStages();
}

}  // namespace tilestep::passes
