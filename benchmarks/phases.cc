// Takes an ONNX model through the emulator as a Session does, and prints the CPU seconds of each phase.

#include <fmt/core.h>

#include <ctime>
#include <utility>

#include "bindings/cpp/model_step.h"
#include "bindings/cpp/session_options.h"
#include "ir/base/error.h"

namespace tilestep {
namespace {

class Stopwatch {
 public:
  void lap(std::string_view phase) {
    const std::clock_t now = std::clock();
    fmt::print("{}={}\n", phase, static_cast<double>(now - std::exchange(last_, now)) / CLOCKS_PER_SEC);
  }

 private:
  std::clock_t last_ = std::clock();
};

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || (arguments[1] != "values" && arguments[1] != "timing-only")) {
    throw Error("usage: phases MODEL values|timing-only TILES [DIMENSION=SIZE...]");
  }
  SessionOptions options{.timingOnly = arguments[1] == "timing-only", .set = {{"tile.count", arguments[2]}}};
  for (const std::string& binding : std::span(arguments).subspan(3)) {
    const std::size_t equals = binding.find('=');
    options.dimensions[binding.substr(0, equals)] = std::stoll(binding.substr(equals + 1));
  }

  Stopwatch watch;
  const onnx::Model model = onnx::Model::load(arguments[0]);
  const ExecutionOptions execution = executionOptionsOf(options, model);
  const ModelStep step(model, options, execution.target, {}, {[&](std::string_view pass, const Program&, GraphId) {
                         if (pass == "import") watch.lap("import");
                       }});
  const Tensors inputs = step.withRandomInputs({});
  watch.lap("passes");

  emu::Emulator emulator(step.step().program, execution.target, options);
  watch.lap("lowering");
  emulator.hardware();
  watch.lap("loading tiles");
  step.run(emulator, inputs, {});
  watch.lap("simulation");
}

}  // namespace
}  // namespace tilestep

int main(int argc, char** argv) try { tilestep::run({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
