#include "tests/ir/passes/models.h"

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/verifier.h"

namespace tilestep::test {
namespace {

/// Follows values through calls and loops, and fails wherever an op other than a copy reaches to another place.
class PlacementCheck {
 public:
  using Places = std::vector<std::optional<Place>>;  ///< Unset for a constant.

  explicit PlacementCheck(const Program& program) : program_(program) {}

  Places visit(const Graph& graph, const Places& arguments) {
    Places places(graph.values.size());
    const auto placesOf = [&](const std::vector<ValueId>& ids) {
      Places found;
      for (const ValueId id : ids) found.push_back(places[id.index]);
      return found;
    };
    for (std::size_t i = 0; i < arguments.size(); ++i) places[graph.parameters[i].index] = arguments[i];
    for (const Op& op : graph.ops) {
      const Places results = visit(op, placesOf(op.inputs));
      for (std::size_t i = 0; i < results.size(); ++i) places[op.outputs[i].index] = results[i];
    }
    return placesOf(graph.results);
  }

 private:
  Places visit(const Op& op, Places operands) {
    if (op.kind == OpKind::If) operands.erase(operands.begin());
    if (isControlFlow(op.kind)) return visit(program_[op.graphs[0]], operands);
    const Place place = op.context.place();
    for (const std::optional<Place>& operand : operands) {
      EXPECT_TRUE(!operand || (*operand == place) != (op.kind == OpKind::Copy)) << describe(op);
    }
    if (op.attributes.has("variable")) {
      EXPECT_EQ(homes_.try_emplace(op.variable(), place).first->second, place) << program_[op.variable()].name;
    }
    return Places(op.outputs.size(), op.kind == OpKind::Constant ? std::nullopt : std::optional(place));
  }

  const Program& program_;
  std::map<VariableId, Place> homes_;
};

}  // namespace

Value Model::weight(const std::string& name, const Shape& shape) {
  const TensorType type{DType::Float32, shape};
  return builder.read(program.add(Variable{name, type, randomTensor(type, random)})).named(name);
}

void Model::on(std::int64_t ipu, std::optional<std::int64_t> stage) {
  builder.context.ipu = ipu;
  builder.context.stage = stage;
}

passes::Step Model::build(const passes::StepOptions& options) const {
  std::vector<std::string> seen;
  const auto observer = [&](std::string_view pass, const Program& now, GraphId) {
    verify(now);
    seen.emplace_back(pass);
  };
  passes::Step step =
      passes::runPasses({program, builder.graphId(), options}, {}, interp::evaluate, {observer, "merge"});
  EXPECT_EQ(seen.back(), "merge");
  verify(step.reference);
  PlacementCheck check(step.program);
  for (const auto& [name, entry] : step.program.entries) check.visit(step.program[entry], {});
  return step;
}

void addChain(Model& model, const Ints& ipus, std::int64_t width) {
  Value x = model.input("x", {1, width, width});
  for (std::int64_t stage = 0; stage < std::ssize(ipus); ++stage) {
    model.on(ipus[stage], stage);
    const std::string suffix = std::to_string(stage);
    x = tanh(dot(x, model.weight("w" + suffix, x.shape()))).named("h" + suffix);
  }
  reduceSum(x * x, {0, 1, 2}, false).named("loss");
}

passes::Training sgd(double learningRate) {
  passes::Training training{.loss = "loss"};
  training.optimizer.defaults = {{"learningRate", {learningRate}},
                                 {"weightDecay", {0}},
                                 {"momentum", {0}},
                                 {"dampening", {0}},
                                 {"lossScaling", {1}}};
  return training;
}

Tensor inputItem(const std::string& name, const TensorType& type, std::int64_t transfer, std::int64_t replica) {
  std::mt19937 random(std::hash<std::string>{}(name) + transfer * 64 + replica);
  return randomTensor(type, random);
}

Outcome runOn(Engine& engine, const Program& program, int runs, const std::string& entry) {
  std::map<std::pair<StreamId, std::int64_t>, std::int64_t> transfers;
  Outcome outcome;
  RunHooks hooks;
  hooks.load = [&](StreamId id, std::int64_t replica) {
    return inputItem(program[id].name, program[id].type, transfers[{id, replica}]++, replica);
  };
  hooks.store = [&](StreamId id, std::int64_t replica, const Tensor& value) {
    std::vector<Tensor>& items = outcome.anchors[program[id].name];
    const std::size_t position = transfers[{id, replica}]++ * program.replicas + replica;
    items.resize(std::max(items.size(), position + 1));
    items[position] = value;
  };
  for (int run = 0; run < runs; ++run) engine.run(entry, hooks);
  for (VariableId id{0}; id.index < std::ssize(program.variables); ++id.index) {
    if (program[id].name.starts_with('w')) outcome.weights[program[id].name] = engine.read(id, program.replicas - 1);
  }
  return outcome;
}

Outcome interpretStep(const Program& program, int runs, const std::string& entry) {
  return runOn(*interp::makeInterpreter(program), program, runs, entry);
}

}  // namespace tilestep::test
