#include "bindings/cpp/check/subject.h"

#include "ir/passes/probes.h"

namespace tilestep {
namespace {

/// Each use runs the program afresh, so that its random numbers are the same every time.
class Run final : public Subject {
 public:
  Run(const Trial& trial, ExecutionOptions options) : trial_(trial), options_(std::move(options)) {}

  Findings judge(const Standard& standard, const Progress& progress) override {
    Executable executable(trial_.step.step().program, options_, {}, trial_.step.step().teams);
    upload(executable);
    const Reference& reference = trial_.reference;
    Referee referee(reference, "main", Referee::offerOf(reference, "main", executable.probeCounts("main")), standard,
                    trial_.memory());
    outputs_.clear();
    RunHooks hooks{.progress = progress, .print = [](const std::string&) {}};
    hooks.store = [&](StreamId stream, std::int64_t replica, const Tensor& value) {
      outputs_[reference.program()[stream].name][replica].push_back(value);
    };
    HostArrays arrays = trial_.step.feed(trial_.inputs);
    executable.run("main", referee.watching(arrays.hooks(hooks)));
    referee.conclude();
    return referee.findings();
  }

  Outputs outputs() const override { return outputs_; }

  Tensors valuesOfBatch(std::int64_t batch, std::int64_t replica) override {
    Executable executable(trial_.step.step().program, options_, {}, trial_.step.step().teams);
    upload(executable);
    std::map<ProbeId, double> counts = executable.probeCounts("main");
    const std::map<ProbeId, double> known = trial_.probeCounts();
    std::map<ProbeId, std::int64_t> seen;
    Tensors values;
    RunHooks hooks{.store = [](StreamId, std::int64_t, const Tensor&) {}, .print = [](const std::string&) {}};
    hooks.observe = [&](ProbeId probe, std::int64_t from, const Tensor& value) {
      if (from != replica || !known.contains(probe) || counts[probe] != trial_.batches()) return;
      const std::string& name = trial_.reference[probe].value;
      if (seen[probe]++ == batch && !name.empty()) values[name] = value.reshaped(trial_.reference[probe].type.shape);
    };
    HostArrays arrays = trial_.step.feed(trial_.inputs);
    executable.run("main", arrays.hooks(hooks));
    return values;
  }

 private:
  void upload(Engine& engine) const {
    trial_.step.upload(trial_.inputs, [&](VariableId id, std::int64_t replica, const Tensor& value) {
      engine.write(id, replica, value);
    });
  }

  const Trial& trial_;
  ExecutionOptions options_;
  Outputs outputs_;
};

}  // namespace

Trial::Trial(ModelStep modelStep, const Tensors& given)
    : step(std::move(modelStep)), inputs(step.withRandomInputs(given)), reference(step.step().reference) {}

interp::Memory Trial::memory() const {
  interp::Memory start(reference.program());
  step.upload(inputs, [&](VariableId id, std::int64_t replica, const Tensor& value) {
    start.variables[replica][id.index] = value;
  });
  return start;
}

std::map<ProbeId, double> Trial::probeCounts() const {
  return passes::probeCounts(reference.program(), reference.program().entry("main"));
}

std::unique_ptr<Subject> makeRun(const Trial& trial, const ExecutionOptions& options) {
  return std::make_unique<Run>(trial, options);
}

}  // namespace tilestep
