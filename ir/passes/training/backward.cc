#include "ir/passes/training/backward.h"

#include <set>

#include "ir/core/composite.h"
#include "ir/passes/editing.h"
#include "ir/passes/parallel/placement.h"
#include "ir/passes/reserved_names.h"
#include "ir/passes/training/autodiff.h"

namespace tilestep::passes {
namespace {

/// The names of the values whose gradients are anchored.
std::set<std::string> anchoredGradients(const StepOptions& options) {
  std::set<std::string> names;
  for (const Anchor& anchor : options.anchors) {
    if (anchor.name.starts_with(prefix::gradient)) names.insert(anchor.name.substr(prefix::gradient.size()));
  }
  names.erase("");
  return names;
}

/// Lets the gradient of an op skip the op before it, where its definition has a way and nothing else needs that one.
void addShortcuts(const Program& program, Graph& graph, const std::set<std::string>& anchored) {
  const Dataflow flow(graph);
  for (Op& op : graph.ops) {
    if (op.kind != OpKind::Composite || !program.definitionOf(op).shortcut || !op.inputs.at(0)) continue;
    const ValueId between = op.inputs[0];
    const Op* const before = flow.producerOf(between);
    if (before == nullptr || flow.consumersOf(between).size() > 1 || before->context.ipu != op.context.ipu ||
        anchored.contains(graph[between].name)) {
      continue;
    }
    if (const ValueId source = program.definitionOf(op).shortcut(op, *before)) op.inputs.push_back(source);
  }
}

/// Running statistics are not trained but overwritten, if the op computes new ones.
/// Returns their variables, and those that the model itself overwrites.
std::set<VariableId> updateRunningStatistics(Builder& builder) {
  const Graph forward = builder.graph();
  const Dataflow flow(forward);
  std::set<VariableId> statistics;
  for (const Op& op : forward.ops) {
    if (op.kind == OpKind::VariableWrite) statistics.insert(op.variable());
    if (op.kind != OpKind::Composite) continue;
    builder.context = op.context;
    builder.context.phase = Phase::Update;
    for (const auto& [input, output] : builder.program().definitionOf(op).runningStatistics) {
      if (!flow.isMadeBy(op.inputs.at(input), OpKind::VariableRead)) continue;
      const VariableId variable = flow.producerOf(op.inputs[input])->variable();
      statistics.insert(variable);
      if (output < op.outputs.size()) builder.write(variable, builder.value(op.outputs[output]));
    }
  }
  return statistics;
}

}  // namespace

Gradients BackwardPass::gradientsIn(const Graph& graph) const {
  Gradients gradients;
  auto gradient = graph.results.end() - std::ssize(weights);
  for (const VariableId weight : weights) gradients.emplace_back(weight, *gradient++);
  return gradients;
}

BackwardPass addBackwardPass(Program& program, GraphId graph, const StepOptions& options,
                             OptimizerVariables& variables) {
  Graph& body = program[graph];
  const std::set<std::string> anchored = anchoredGradients(options);
  if (options.training->fuseSoftmaxNll) addShortcuts(program, body, anchored);
  Builder builder(program, graph);
  std::set<VariableId> untrained = updateRunningStatistics(builder);
  for (const Anchor& anchor : options.anchors) {
    const ValueId carried = anchor.type == AnchorType::Carried ? findValue(body, anchor.input) : ValueId{};
    if (carried) untrained.insert(builder.producerOf(builder.value(carried))->variable());
  }

  Values wanted;
  std::vector<std::string> names;
  std::vector<VariableId> weights;  // Unset for what is only anchored.
  const auto consider = [&](ValueId value, const std::string& name, VariableId weight = {}) {
    if (!weight && !anchored.contains(name)) return;
    wanted.push_back(builder.value(value));
    names.push_back(prefix::gradient + name);
    weights.push_back(weight);
  };
  for (const ValueId parameter : body.parameters) consider(parameter, body[parameter].name);
  for (const Op& op : body.ops) {
    if (op.kind == OpKind::VariableRead) {
      consider(op.outputs[0], program[op.variable()].name,
               untrained.contains(op.variable()) ? VariableId{} : op.variable());
    } else {
      for (const ValueId output : op.outputs) consider(output, body[output].name);
    }
  }

  const Value loss = builder.value(findValue(body, options.training->loss));
  const Op* lossOp = builder.producerOf(loss);
  builder.context = lossOp != nullptr ? lossOp->context : firstPlaceOf(body, options.pipelining != Pipelining::Off);
  builder.context.phase = Phase::Backward;
  const std::optional<std::int64_t> lossStage = builder.context.stage;
  // A float16 holds no larger power of two, so the rest of a wide scale is applied once a mean has been divided.
  constexpr double mostInFloat16 = 32768;
  const bool isWide = options.training->hasWideLossScale && loss.dtype() == DType::Float16;
  Operand scale = variables.hyperParameter(builder, "lossScaling", {}, isWide ? DType::Float32 : loss.dtype());
  Value excess;
  if (isWide && (scale.value || scale.number > mostInFloat16)) {
    const Value whole = scale.value ? scale.value : builder.scalar(DType::Float32, scale.number);
    scale = convert(minimum(whole, mostInFloat16), loss.dtype());
    excess = whole / widen(scale.value);
  }
  const Value seed = scale.value ? broadcastTo(scale.value, loss.shape()) : fullLike(loss, scale.number);
  expose(reshape(seed, {}), prefix::lossScaling + (loss.dtype() == DType::Float16 ? "FLOAT16" : "FLOAT"));

  const Values gradients = appendGradients(builder, loss, seed, wanted, excess);
  BackwardPass pass{lossStage};
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    gradients[i].named(names[i]);
    if (!weights[i]) continue;
    pass.weights.push_back(weights[i]);
    body.results.push_back(gradients[i].id());
  }
  for (Op& op : body.ops) {
    if (lossStage && op.context.phase == Phase::Backward) op.context.stage = 2 * *lossStage - stageOf(op);
    if (options.hasPhases() && op.context.phase == Phase::Backward) {
      std::optional<std::int64_t>& phase = op.context.annotations.executionPhase;
      phase = 2 * (options.phases.count - 1) - phase.value_or(0);
    }
  }
  return pass;
}

}  // namespace tilestep::passes
