#include "bindings/cpp/dump.h"

#include "bindings/cpp/host_tensors.h"
#include "bindings/cpp/model_step.h"
#include "bindings/cpp/session_options.h"
#include "ir/core/printer.h"

namespace tilestep {

std::vector<std::string> stageNames() {
  std::vector<std::string> names = passes::passNames();
  names.insert(names.begin(), "import");
  names.emplace_back("lower");
  return names;
}

std::string dump(const onnx::Model& model, const Tensors& inputs, const SessionOptions& options,
                 const std::string& stage) {
  const ExecutionOptions execution = executionOptionsOf(options, model);
  std::string text;
  const auto observer = [&](std::string_view pass, const Program& program, GraphId root) {
    if (pass != stage) return;
    if (!program.entries.empty()) {
      text = toText(program);
      return;
    }
    for (const GraphId graph : calleesFirst(program, {root})) text += toText(program, graph);
  };
  const ModelStep step(model, options, execution.target, convertInputs(model, inputs), {observer, stage});
  return stage == "lower" ? emu::Emulator(step.step().program, execution.target, options).listing() : text;
}

}  // namespace tilestep
