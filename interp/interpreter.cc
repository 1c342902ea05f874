#include "interp/interpreter.h"

#include "interp/evaluation.h"
#include "ir/base/error.h"
#include "ir/core/rewrite.h"

namespace tilestep::interp {
namespace {

class Interpreter final : public Engine {
 public:
  explicit Interpreter(Program program) : program_(std::move(program)), memory_(program_) { decompose(program_); }

  void run(const std::string& entry, const RunHooks& hooks) override {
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
