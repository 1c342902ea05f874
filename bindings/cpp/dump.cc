#include "bindings/cpp/dump.h"

#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/model_step.h"
#include "bindings/cpp/session_options.h"
#include "ir/core/printer.h"
#include "ir/core/rewrite.h"

namespace tilestep {

std::vector<std::string> stageNames() {
  std::vector<std::string> names = passes::stepPassNames();
  names.insert(names.begin(), {"import", "fold"});
  names.insert(names.end(), {"decompose", "simplify", "lower"});
  return names;
}

std::string dump(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                 const std::string& stage) {
  const ExecutionOptions execution = executionOptionsOf(options, model);
  std::optional<std::string> text;
  const auto observer = [&](const std::string& pass, const Program& program, GraphId root) {
    if (pass != stage) return;
    text.emplace();
    for (const GraphId graph : calleesFirst(program, {root})) *text += toText(program, graph);
  };
  Program program = ModelStep(model, options, execution.target, convertInputs(model, inputs), observer).step().program;
  if (text) return *text;

  decompose(program);
  if (stage == "decompose") return toText(program);
  finishProgram(program);
  if (stage == "simplify") return toText(program);
  ensure(stage == "lower", "the stage is one of stageNames()");
  return emu::Emulator(program, execution.target, execution.emulator).listing();
}

}  // namespace tilestep
