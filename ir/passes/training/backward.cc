#include "ir/passes/training/backward.h"

#include <set>

#include "ir/passes/editing.h"
#include "ir/passes/placement.h"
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

/// Gives the logits to each Nll that is the only user of a Softmax on its IPU. Its gradient then goes straight to them.
void fuseSoftmaxNll(Graph& graph, const std::set<std::string>& anchored) {
  const Dataflow flow(graph);
  for (Op& op : graph.ops) {
    if (op.composite != "ai.graphcore::Nll" || op.inputs.size() != 2 || !op.inputs[0]) continue;
    const ValueId probabilities = op.inputs[0];
    const Op* softmax = flow.producerOf(probabilities);
    if (softmax == nullptr || softmax->composite != "Softmax" || op.attributes.flag("inputIsLogProbability")) continue;
    if (flow.consumersOf(probabilities).size() == 1 && softmax->context.ipu == op.context.ipu &&
        !anchored.contains(graph[probabilities].name)) {
      op.inputs.push_back(softmax->inputs[0]);
    }
  }
}

/// Batch normalisation's running mean and variance are not trained but overwritten, if the op computes new ones.
/// Returns their variables.
std::set<VariableId> updateRunningStatistics(Builder& builder) {
  const Graph forward = builder.graph();
  const Dataflow flow(forward);
  std::set<VariableId> statistics;
  for (const Op& op : forward.ops) {
    if (!op.composite.ends_with("BatchNormalization")) continue;
    builder.context = op.context;
    builder.context.phase = Phase::Update;
    for (const auto& [input, output] : {std::pair<std::size_t, std::size_t>{3, 1}, {4, 2}}) {
      if (!flow.isMadeBy(op.inputs.at(input), OpKind::VariableRead)) continue;
      const VariableId variable = flow.producerOf(op.inputs[input])->variable();
      statistics.insert(variable);
      if (output < op.outputs.size()) builder.write(variable, builder.value(op.outputs[output]));
    }
  }
  return statistics;
}

}  // namespace

std::optional<std::int64_t> addBackwardPass(Program& program, GraphId graph, const StepOptions& options,
                                            OptimizerVariables& variables) {
  Graph& body = program[graph];
  const std::set<std::string> anchored = anchoredGradients(options);
  if (options.training->fuseSoftmaxNll) fuseSoftmaxNll(body, anchored);
  Builder builder(program, graph);
  const std::set<VariableId> statistics = updateRunningStatistics(builder);

  Values wanted;
  std::vector<std::string> names;
  const auto consider = [&](ValueId value, const std::string& name, bool isWeight) {
    if (!isWeight && !anchored.contains(name)) return;
    wanted.push_back(builder.value(value));
    names.push_back(prefix::gradient + name);
  };
  for (const ValueId parameter : body.parameters) consider(parameter, body[parameter].name, false);
  for (const Op& op : body.ops) {
    if (op.kind == OpKind::VariableRead) {
      consider(op.outputs[0], program[op.variable()].name, !statistics.contains(op.variable()));
    } else {
      for (const ValueId output : op.outputs) consider(output, body[output].name, false);
    }
  }

  const Value loss = builder.value(findValue(body, options.training->loss));
  const Op* lossOp = builder.producerOf(loss);
  builder.context = lossOp != nullptr ? lossOp->context : firstPlaceOf(body, options.pipelining != Pipelining::Off);
  builder.context.phase = Phase::Backward;
  const std::optional<std::int64_t> lossStage = builder.context.stage;
  const Operand scale = variables.hyperParameter(builder, "lossScaling", {}, loss.dtype());
  const Value seed = scale.value ? broadcastTo(scale.value, loss.shape()) : fullLike(loss, scale.number);
  expose(reshape(seed, {}), prefix::lossScaling + (loss.dtype() == DType::Float16 ? "FLOAT16" : "FLOAT"));

  const Values gradients = appendGradients(builder, loss, seed, wanted);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i]) gradients[i].named(names[i]);
  }
  for (Op& op : body.ops) {
    if (lossStage && op.context.phase == Phase::Backward) op.context.stage = 2 * *lossStage - stageOf(op);
  }
  return lossStage;
}

}  // namespace tilestep::passes
