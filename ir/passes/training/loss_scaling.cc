#include "ir/passes/training/loss_scaling.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/numerics/convert.h"
#include "ir/passes/editing.h"
#include "ir/passes/refusal.h"
#include "ir/passes/reserved_names.h"

namespace tilestep::passes {
namespace {

using Tracking = AutomaticLossScaling::Tracking;

std::vector<ValueId> namedGradients(const Graph& graph, const std::vector<std::string>& names) {
  const NamedValues named(graph);
  std::vector<ValueId> gradients;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    const ValueId gradient = named.find(prefix::gradient + name);
    if (!gradient) throw Refusal("unknown_tracked", "loss scaling cannot track '{}', which has no gradient", name);
    if (graph[gradient].type.dtype != DType::Float16) {
      throw Refusal("tracked_type", "loss scaling tracks only float16 gradients, but that of '{}' is {}", name,
                    graph[gradient].type.dtype);
    }
    gradients.push_back(gradient);
  }
  return gradients;
}

/// The backward pass also repeats forward values, which do not follow from the factor.
std::vector<ValueId> computedGradients(const Graph& graph, VariableId factor, bool onlyOfProducts) {
  std::set<ValueId> scaled;
  std::vector<ValueId> gradients;
  for (const Op& op : graph.ops) {
    const bool isScaled = op.kind == OpKind::VariableRead
                              ? op.variable() == factor
                              : std::ranges::any_of(op.inputs, [&](ValueId id) { return scaled.contains(id); });
    if (!isScaled || op.context.phase != Phase::Backward) continue;
    scaled.insert(op.outputs.begin(), op.outputs.end());
    if (isMovement(op.kind) || (onlyOfProducts && op.kind != OpKind::Dot && op.kind != OpKind::Conv)) continue;
    for (const ValueId output : op.outputs) {
      // The scalars are the scale itself, on its way from the loss.
      if (graph[output].type.dtype == DType::Float16 && graph[output].type.elements() > 1) gradients.push_back(output);
    }
  }
  return gradients;
}

}  // namespace

void adaptLossScale(Program& program, const RunParts& parts, const StepOptions& options,
                    const OptimizerVariables::ScaleFactor& factor) {
  const AutomaticLossScaling& settings = *options.training->automaticLossScaling;
  Insertion body(program, parts.microBatch);
  const std::vector<ValueId> tracked =
      settings.tracking == Tracking::Named
          ? namedGradients(body.old, settings.tracked)
          : computedGradients(body.old, factor.variable, settings.tracking == Tracking::Products);
  if (tracked.empty()) throw Refusal("nothing_tracked", "loss scaling has no float16 gradient to track");

  struct Counter {
    VariableId variable;
    OpContext context;
  };
  std::map<std::pair<std::int64_t, std::int64_t>, Counter> counters;  // By IPU and stage.
  double elements = 0;
  for (const ValueId id : tracked) {
    const Op& producer = *body.flow.producerOf(id);
    Builder& builder = body.after(producer);
    builder.context = contextBeside(producer.context, "Histogram", describe(producer.context.origin));
    const std::int64_t ipu = producer.context.place().ipu, stage = stageOf(producer);
    Counter& counter = counters[{ipu, stage}];
    if (!counter.variable) {
      const std::string name = fmt::format("Histogram___ipu{}_stage{}", ipu, stage);
      counter = {addZeroedVariable(program, name, {DType::Float32, {}}), {.ipu = ipu, .phase = Phase::Update}};
    }
    const Value x = builder.value(id);
    const Value isHigh = ~(abs(widen(x)) < largestFloat16 * settings.binEdge);  // A NaN counts too.
    const Value count = reduceSum(convert(isHigh, DType::Float32), range(x.rank()), false);
    builder.write(counter.variable, builder.read(counter.variable) + count);
    elements += static_cast<double>(x.elements());
  }

  Builder perBatch(program, parts.update);
  Builder& builder = options.innerBatches > 1 ? perBatch : body.atEnd();
  const std::optional<std::int64_t> lastPeriod =
      builder.graph().ops.empty() ? std::nullopt
                                  : std::optional(std::ranges::max(builder.graph().ops, {}, [](const Op& op) {
                                                    return op.context.annotations.executionPhase;
                                                  }).context.annotations.executionPhase.value_or(0));
  const auto enter = [&](std::optional<std::int64_t> ipu) {
    builder.context = contextBeside({.ipu = ipu, .phase = Phase::Update}, "LossScaleUpdate");
    builder.context.annotations.executionPhase = lastPeriod;
  };
  Value high;
  for (const auto& [where, counter] : counters) {
    enter(counter.context.ipu);
    const Value count = builder.read(counter.variable);
    high = high ? high + count : alias(count);
    builder.write(counter.variable, fullLike(count, 0));
  }
  enter(factor.home.ipu);
  if (options.replicas > 1) high = allReduce(OpKind::Add, high, {options.replicas, 1});
  const double limit = elements * static_cast<double>(options.innerBatches * options.replicas) * settings.threshold;
  const Value old = builder.read(factor.variable);
  Value next = select(high > limit, old / 2, old * 2);
  if (settings.period > 1) next = select(equal(nextCount(builder, "lossScaleCounter", settings.period), 0), next, old);
  builder.write(factor.variable, next);
  body.finish();
}

}  // namespace tilestep::passes
