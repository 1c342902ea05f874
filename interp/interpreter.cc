#include "interp/interpreter.h"

#include <ranges>

#include "interp/evaluation.h"
#include "interp/formulas.h"
#include "interp/threads.h"
#include "ir/base/error.h"
#include "ir/core/rewrite.h"

namespace tilestep::interp {
namespace {

/// The elementwise kernel broadcasts as it reads, so a broadcast or a fill that nothing else reads stays small. Its
/// type then no longer obeys the IR's rules, which is why this is no pass.
void keepBroadcastsSmall(Graph& graph) {
  std::vector<bool> isNeededWhole(graph.values.size());
  for (const ValueId result : graph.results) isNeededWhole[result.index] = true;
  for (const Op& op : graph.ops | std::views::reverse) {
    const bool isSpread = op.kind == OpKind::Broadcast || op.kind == OpKind::Constant;
    if (isSpread && !isNeededWhole[op.outputs[0].index] && !graph[op.outputs[0]].probe) {
      graph[op.outputs[0]].type = op.inputs.empty() ? op.attributes.tensor("value").type() : graph[op.inputs[0]].type;
    }
    for (const ValueId input : op.inputs) {
      if (!isElementwise(op.kind)) isNeededWhole[input.index] = true;
    }
  }
}

class Interpreter final : public Engine {
 public:
  explicit Interpreter(Program program) : program_(std::move(program)), memory_(program_) {
    decompose(program_);
    for (Graph& graph : program_.graphs) {
      keepBroadcastsSmall(graph);
      joinElementwiseOps(graph);
    }
  }

  void run(const std::string& entry, const RunHooks& hooks) override {
    const Threads threads;
    Evaluation evaluation(program_, memory_, hooks);
    Walk<Tensor> walk(program_, evaluation, program_.entry(entry), program_.replicas);
    walk.progress = hooks.progress;
    walk.complete();
  }

  Tensor read(VariableId variable, std::int64_t replica) override {
    return memory_.variables.at(replica).at(variable.index).broadcastTo(program_[variable].type.shape);
  }

  void write(VariableId variable, std::int64_t replica, const Tensor& value) override {
    checkHostValue(program_[variable].name, program_[variable].type, value);
    memory_.variables.at(replica)[variable.index] = value;
  }

  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override {
    return memory_.remote.read(buffer, replica, entry);
  }

  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override {
    memory_.remote.write(buffer, replica, entry, value);
  }

 private:
  Program program_;
  Memory memory_;
};

}  // namespace

std::unique_ptr<Engine> makeInterpreter(Program program) { return std::make_unique<Interpreter>(std::move(program)); }

std::vector<Tensor> evaluate(const Program& program, GraphId graph, const std::vector<Tensor>& arguments) {
  Program primitives = program;
  decompose(primitives, {graph});
  const Graph& body = primitives[graph];
  if (arguments.size() != body.parameters.size()) {
    throw Error("the graph '{}' takes {} arguments, not {}", body.name, body.parameters.size(), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    checkHostValue(body[body.parameters[i]].name, body[body.parameters[i]].type, arguments[i]);
  }
  for (const GraphId id : calleesFirst(primitives, {graph})) {
    for (const Op& op : primitives[id].ops) {
      if (isCollective(op.kind)) throw Error("{} cannot be evaluated on one replica", describe(op));
    }
  }

  const RunHooks hooks;
  primitives.replicas = 1;
  Memory memory(primitives);
  Evaluation evaluation(primitives, memory, hooks);
  Walk<Tensor> walk(primitives, evaluation, graph, 1, arguments);
  walk.complete();
  return walk.results(0);
}

}  // namespace tilestep::interp
