#include "ir/passes/training/optimizer.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ir/core/error.h"
#include "ir/passes/editing.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

/// A gradient of up to this size shares its all-reduce, whose cost is then mostly link syncs.
constexpr std::int64_t smallGradientBytes = 1 << 20;

struct Weight {
  VariableId variable;
  std::string name;
  OpContext context;  ///< Of its update: on its own IPU, in the last stage that adds to its gradient.
  ReplicaGroups sharers;
  Value gradient;
  VariableId accumulator;
};

std::vector<Weight> trainedWeights(Builder& body, const StepOptions& options) {
  const std::map<std::string, ReplicaGroups>& groups = options.training->weightGroups;
  std::map<std::string_view, ValueId> named;
  for (const Op& op : body.graph().ops) {
    for (const ValueId output : op.outputs) named[body.graph()[output].name] = output;
  }
  std::vector<Weight> weights;
  for (const Op& op : body.graph().ops) {
    if (op.kind != OpKind::VariableRead) continue;
    const std::string& name = body.program()[op.variable()].name;
    const auto found = named.find(prefix::gradient + name);
    if (found == named.end()) continue;
    if (std::ranges::count(weights, op.variable(), &Weight::variable) > 0) {
      throw Error("the weight '{}' is read twice; to be trained it must be read once, and that value shared", name);
    }
    const Op& naming = *body.producerOf(body.value(found->second));  // An alias, at the end of the backward pass.
    const OpContext place{.ipu = op.context.ipu, .stage = naming.context.stage, .phase = Phase::Update};
    weights.push_back({op.variable(), name, contextBeside(place, "VarUpdate", name),
                       groups.contains(name) ? groups.at(name) : ReplicaGroups{options.replicas, 1},
                       body.value(naming.inputs[0])});
  }
  return weights;
}

void divideByCount(Builder& builder, Weight& weight, const StepOptions& options) {
  const std::int64_t count = options.innerBatches * weight.sharers.size;
  builder.context = weight.context;
  if (count > 1) {
    weight.gradient = convert(widen(weight.gradient) / static_cast<double>(count), weight.gradient.dtype());
  }
}

/// Takes the micro-batch's gradient out of `weight`.
void accumulate(Builder& body, Weight& weight, OptimizerVariables& variables, const StepOptions& options) {
  const Optimizer& optimizer = variables.optimizer();
  const bool inVelocity = weight.sharers.size == 1 && canAccumulateInVelocity(optimizer, weight.name);
  const GradientReduction reduction = options.training->reduction;
  if (reduction == GradientReduction::RunningMean || (reduction == GradientReduction::Mean && inVelocity)) {
    divideByCount(body, weight, options);
  }
  const Value gradient = std::exchange(weight.gradient, {});
  body.context = contextBeside(weight.context, "Accumulate", weight.name);
  Value sum;
  if (inVelocity) {
    sum = accumulateInVelocity(body, variables, weight.variable, gradient);
  } else {
    const DType dtype = optimizer.accumulatorType.value_or(gradient.dtype());
    weight.accumulator =
        variables.state({prefix::accumulator + weight.name, {dtype, gradient.shape()}, Tensor::scalar(dtype, 0)});
    sum = body.read(weight.accumulator) + convert(gradient, dtype);
    body.write(weight.accumulator, sum);
  }
  expose(sum, prefix::accumulated + weight.name);
}

void sumOverReplicas(Builder& builder, std::vector<Weight>& weights) {
  using Key = std::tuple<std::int64_t, std::int64_t, DType, std::int64_t, std::int64_t, VariableId>;
  std::map<Key, std::vector<Weight*>> buckets;
  for (Weight& weight : weights) {
    if (weight.sharers.size == 1) continue;
    const VariableId alone = weight.gradient.type().bytes() > smallGradientBytes ? weight.variable : VariableId{};
    buckets[{weight.context.stage.value_or(0), weight.context.place().ipu, weight.gradient.dtype(), weight.sharers.size,
             weight.sharers.stride, alone}]
        .push_back(&weight);
  }
  for (const auto& [key, members] : buckets) {
    builder.context = contextBeside(members.front()->context, "ReplicatedAllReduce", "gradients");
    Values parts;
    for (const Weight* weight : members) parts.push_back(reshape(weight->gradient, {weight->gradient.elements()}));
    const Value sums = allReduce(OpKind::Add, concat(parts, 0), members.front()->sharers);
    std::int64_t start = 0;
    for (Weight* weight : members) {
      const std::int64_t size = weight->gradient.elements();
      weight->gradient = reshape(sliceAxis(sums, 0, start, size), weight->gradient.shape());
      start += size;
    }
  }
}

std::vector<const Weight*> membersOf(const ClipGroup& group, const std::vector<Weight>& weights) {
  std::vector<std::string> names;
  for (const Weight& weight : weights) names.push_back(weight.name);
  std::vector<const Weight*> members;
  for (const std::string& name : group.weights.value_or(names)) {
    const auto found = std::ranges::find(weights, name, &Weight::name);
    if (found == weights.end()) {
      throw Error("cannot clip '{}': it is no trained weight{}", name, didYouMean(name, names));
    }
    members.push_back(&*found);
  }
  return members;
}

void clip(Builder& builder, const std::vector<const Weight*>& members, double maxNorm,
          std::map<VariableId, PendingUpdate>& updates) {
  const auto enter = [&](const Weight* weight) {
    builder.context = contextBeside(weight->context, "ClipNorm", weight->name);
  };
  Value total;
  for (const Weight* weight : members) {
    enter(weight);
    const Value squares = squaredNorm(updates.at(weight->variable).clippable);
    total = total ? total + convert(squares, total.dtype()) : squares;
  }
  const Value factor = maxNorm / maximum(sqrt(total), maxNorm);
  for (const Weight* weight : members) {
    enter(weight);
    Value& clippable = updates.at(weight->variable).clippable;
    clippable = clippable * convert(factor, clippable.dtype());
  }
}

void applyRule(Builder& builder, const std::vector<Weight>& weights, OptimizerVariables& variables, bool isStaged) {
  std::map<VariableId, PendingUpdate> updates;
  const auto begin = [&](const Weight& weight) {
    builder.context = weight.context;
    if (updates.contains(weight.variable)) return;
    updates[weight.variable] = beginUpdate(builder, variables, weight.variable, weight.gradient);
  };
  for (const ClipGroup& group : variables.optimizer().clipping) {
    const std::vector<const Weight*> members = membersOf(group, weights);
    for (const Weight* weight : members) {
      if (isStaged && weight->context.stage != members.front()->context.stage) {
        throw Error(
            "cannot clip '{}' and '{}' together, because the pipeline updates them in different stages; accumulate "
            "gradients, so that the update follows the pipeline",
            members.front()->name, weight->name);
      }
      begin(*weight);
    }
    if (!members.empty()) clip(builder, members, group.maxNorm, updates);
  }
  for (const Weight& weight : weights) {
    begin(weight);
    const PendingUpdate& update = updates.at(weight.variable);
    update.finish(update.clippable);
    if (weight.accumulator) {
      builder.write(weight.accumulator, builder.fill(builder.program()[weight.accumulator].type, 0));
    }
  }
}

}  // namespace

void addOptimizer(Program& program, const RunParts& parts, const StepOptions& options, OptimizerVariables& variables) {
  const GradientReduction reduction = options.training->reduction;
  Builder body(program, parts.microBatch);
  std::vector<Op>& ops = body.graph().ops;
  std::vector<Weight> weights = trainedWeights(body, options);
  // A gradient is accumulated as soon as it exists, so that all of them never take memory at once.
  Ints follows = range(std::ssize(ops));
  for (Weight& weight : weights) {
    const std::int64_t producer = body.producerOf(weight.gradient) - ops.data();
    if (accumulates(options)) accumulate(body, weight, variables, options);
    follows.resize(ops.size(), producer);
  }

  Builder perBatch(program, parts.update);
  Builder& update = options.innerBatches > 1 ? perBatch : body;
  for (Weight& weight : weights) {
    update.context = weight.context;
    if (weight.accumulator) weight.gradient = update.read(weight.accumulator);
  }
  sumOverReplicas(update, weights);
  for (Weight& weight : weights) {
    if (!weight.gradient) continue;
    update.context = weight.context;
    const bool isDivided = reduction == GradientReduction::RunningMean && weight.accumulator;
    if (reduction != GradientReduction::Sum && !isDivided) divideByCount(update, weight, options);
    expose(weight.gradient, prefix::reduced + weight.name);
  }
  applyRule(update, weights, variables, options.innerBatches == 1);
  follows.resize(ops.size(), std::ssize(ops));
  sortOps(body.graph(), follows);
}

}  // namespace tilestep::passes
