#include "ir/passes/training/optimizer.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "ir/base/error.h"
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
  bool isInVelocity = false;  ///< The accumulator, and in the end the gradient, is the weight's velocity.
};

std::vector<Weight> trainedWeights(Builder& body, const Gradients& gradients, const StepOptions& options) {
  const std::map<std::string, ReplicaGroups>& groups = options.training->weightGroups;
  std::map<VariableId, std::vector<const Op*>> reads;
  for (const Op& op : body.graph().ops) {
    if (op.kind == OpKind::VariableRead) reads[op.variable()].push_back(&op);
  }
  std::vector<Weight> weights;
  for (const auto& [variable, gradient] : gradients) {
    const std::string& name = body.program()[variable].name;
    if (reads.at(variable).size() > 1) {
      throw Error("the weight '{}' is read twice; to be trained it must be read once, and that value shared", name);
    }
    const Op& op = *reads.at(variable).front();
    const Op& naming = *body.producerOf(body.value(gradient));  // An alias, at the end of the backward pass.
    const OpContext place{.ipu = op.context.ipu, .stage = naming.context.stage, .phase = Phase::Update};
    weights.push_back({op.variable(), name, contextBeside(place, "VarUpdate", name),
                       groups.contains(name) ? groups.at(name) : ReplicaGroups{options.replicas, 1},
                       body.value(naming.inputs[0])});
  }
  return weights;
}

/// Adds each micro-batch's gradients to those before.
class Accumulation {
 public:
  Accumulation(Builder& body, OptimizerVariables& variables, const StepOptions& options)
      : body_(body),
        variables_(variables),
        reduction_(options.training->reduction),
        microBatches_(options.innerBatches) {}

  /// Emits what the weights of one IPU and stage share: a running mean's count of its terms.
  void prepare(const Weight& weight) {
    if (reduction_ != GradientReduction::RunningMean || microBatches_ == 1 || shares_.contains(whereIs(weight))) return;
    const auto [ipu, stage] = whereIs(weight);
    body_.context = contextBeside(weight.context, "Accumulate", "count");
    const Value before =
        convert(nextCount(body_, fmt::format("Counter___ipu{}_stage{}", ipu, stage), microBatches_), DType::Float32);
    const Value terms = before + 1;
    shares_[whereIs(weight)] = {before / terms, 1 / terms};
  }

  /// Takes the gradient out of `weight`.
  void add(Weight& weight) {
    const Value gradient = std::exchange(weight.gradient, {});
    body_.context = contextBeside(weight.context, "Accumulate", weight.name);
    weight.isInVelocity = accumulatesInVelocity(variables_.optimizer(), weight.name);
    expose(weight.isInVelocity ? addToVelocity(weight, gradient) : addToAccumulator(weight, gradient),
           prefix::accumulated + weight.name);
  }

 private:
  using Where = std::pair<std::int64_t, std::int64_t>;
  struct Shares {
    Value ofOld;
    Value ofNew;
  };

  static Where whereIs(const Weight& weight) { return {weight.context.place().ipu, weight.context.stage.value_or(0)}; }

  /// Each replica's velocity starts whole, so they are averaged; a sum of their gradients is scaled up to survive that.
  Value addToVelocity(Weight& weight, Value gradient) {
    weight.accumulator = velocityOf(body_, variables_, weight.variable);
    const double share = reduction_ == GradientReduction::Sum ? static_cast<double>(weight.sharers.size)
                                                              : 1 / static_cast<double>(microBatches_);
    return accumulateInVelocity(body_, variables_, weight.variable, gradient, share);
  }

  Value addToAccumulator(Weight& weight, Value gradient) {
    const DType dtype = variables_.optimizer().accumulatorType.value_or(gradient.dtype());
    weight.accumulator =
        variables_.state({prefix::accumulator + weight.name, {dtype, gradient.shape()}, Tensor::scalar(dtype, 0)});
    const Value old = body_.read(weight.accumulator);
    const auto shares = shares_.find(whereIs(weight));
    const bool isPlain = shares == shares_.end() && dtype == gradient.dtype();
    const auto wide = [&](Value x) { return isPlain ? x : convert(x, accumulatorOf(gradient.dtype())); };
    const Value total = convert(
        shares == shares_.end() ? wide(old) + wide(gradient)
                                : wide(old) * wide(shares->second.ofOld) + wide(gradient) * wide(shares->second.ofNew),
        dtype);
    body_.write(weight.accumulator, total);
    return total;
  }

  Builder& body_;
  OptimizerVariables& variables_;
  GradientReduction reduction_;
  std::int64_t microBatches_;
  std::map<Where, Shares> shares_;
};

void reduceOverReplicas(Builder& builder, std::vector<Weight>& weights, GradientReduction reduction) {
  const auto averages = [&](const Weight& weight) {
    return weight.isInVelocity || reduction == GradientReduction::RunningMean;
  };
  using Key = std::tuple<std::int64_t, std::int64_t, DType, std::int64_t, std::int64_t, bool, VariableId>;
  std::map<Key, std::vector<Weight*>> buckets;
  for (Weight& weight : weights) {
    if (weight.sharers.size == 1) continue;
    const VariableId alone = weight.gradient.type().bytes() > smallGradientBytes ? weight.variable : VariableId{};
    buckets[{weight.context.stage.value_or(0), weight.context.place().ipu, weight.gradient.dtype(), weight.sharers.size,
             weight.sharers.stride, averages(weight), alone}]
        .push_back(&weight);
  }
  for (const auto& [key, members] : buckets) {
    builder.context = contextBeside(members.front()->context, "ReplicatedAllReduce", "gradients");
    Values parts;
    for (const Weight* weight : members) parts.push_back(reshape(weight->gradient, {weight->gradient.elements()}));
    const Weight& first = *members.front();
    const Value all = concat(parts, 0);
    const Value sums = averages(first) ? allReduceMean(all, first.sharers) : allReduce(OpKind::Add, all, first.sharers);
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
  std::map<std::string_view, const Weight*> named;
  for (const Weight& weight : weights) {
    names.push_back(weight.name);
    named.try_emplace(weight.name, &weight);
  }
  std::vector<const Weight*> members;
  for (const std::string& name : group.weights.value_or(names)) {
    const auto found = named.find(name);
    if (found == named.end()) {
      throw Error("cannot clip '{}': it is no trained weight{}", name, didYouMean(name, names));
    }
    members.push_back(found->second);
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

ReducedGradient reducedGradientOf(const Weight& weight, const StepOptions& options) {
  const bool divides = options.training->reduction == GradientReduction::Mean && !weight.isInVelocity;
  return {weight.gradient, divides ? static_cast<double>(options.innerBatches * weight.sharers.size) : 1,
          weight.isInVelocity};
}

void applyRule(Builder& builder, const std::vector<Weight>& weights, OptimizerVariables& variables,
               const StepOptions& options) {
  const bool isStaged = options.innerBatches == 1;
  std::map<VariableId, PendingUpdate> updates;
  const auto begin = [&](const Weight& weight) {
    builder.context = weight.context;
    if (updates.contains(weight.variable)) return;
    updates[weight.variable] = beginUpdate(builder, variables, weight.variable, reducedGradientOf(weight, options));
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
    if (weight.accumulator && !weight.isInVelocity) {
      builder.write(weight.accumulator, builder.fill(builder.program()[weight.accumulator].type, 0));
    }
  }
}

}  // namespace

void addOptimizer(Program& program, const RunParts& parts, const Gradients& gradients, const StepOptions& options,
                  OptimizerVariables& variables) {
  Builder body(program, parts.microBatch);
  std::vector<Op>& ops = body.graph().ops;
  std::vector<Weight> weights = trainedWeights(body, gradients, options);
  // A gradient is accumulated as soon as it exists, so that all of them never take memory at once.
  Ints follows = range(std::ssize(ops));
  Accumulation accumulation(body, variables, options);
  for (const Weight& weight : weights) accumulation.prepare(weight);
  follows.resize(ops.size(), -1);
  for (Weight& weight : weights) {
    const std::int64_t producer = body.producerOf(weight.gradient) - ops.data();
    if (accumulates(options)) accumulation.add(weight);
    follows.resize(ops.size(), producer);
  }

  Builder perBatch(program, parts.update);
  Builder& update = options.innerBatches > 1 ? perBatch : body;
  for (Weight& weight : weights) {
    update.context = weight.context;
    if (weight.accumulator) weight.gradient = update.read(weight.accumulator);
  }
  reduceOverReplicas(update, weights, options.training->reduction);
  for (const Weight& weight : weights) {
    if (weight.isInVelocity) continue;
    update.context = weight.context;
    const double divisor = reducedGradientOf(weight, options).divisor;
    const Value sum = weight.gradient;
    expose(divisor == 1 ? sum : convert(widen(sum) / divisor, sum.dtype()), prefix::reduced + weight.name);
  }
  applyRule(update, weights, variables, options);
  follows.resize(ops.size(), std::ssize(ops));
  sortOps(body.graph(), follows);
}

}  // namespace tilestep::passes
