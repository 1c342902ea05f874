// A libFuzzer target: any bytes are either refused with an Error, or are a program that prints, decomposes and runs.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/core/printer.h"
#include "ir/core/rewrite.h"
#include "ir/core/serialize.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"

namespace tilestep {
namespace {

/// A valid program may be as large and as slow as it likes, so only small ones are run, and only for a while.
constexpr std::int64_t mostElements = 4096;
constexpr std::int64_t mostReplicas = 8;
constexpr std::int64_t mostSteps = 500;

bool isSmall(const Program& program) {
  const auto fits = [](const auto& item) { return item.type.elements() <= mostElements; };
  return program.replicas <= mostReplicas && std::ranges::all_of(program.variables, fits) &&
         std::ranges::all_of(program.graphs,
                             [&](const Graph& graph) { return std::ranges::all_of(graph.values, fits); });
}

void runBriefly(const Program& program) {
  std::int64_t steps = 0;
  const RunHooks hooks{
      .load = [&](StreamId stream, std::int64_t) { return Tensor::zeros(program[stream].type); },
      .store = [](StreamId, std::int64_t, const Tensor&) {},
      .progress =
          [&](double) {
            if (++steps > mostSteps) throw Error("long enough");
          },
      .print = [](const std::string&) {},
  };
  const auto engine = interp::makeInterpreter(program);
  for (const auto& [name, graph] : program.entries) engine->run(name, hooks);
}

}  // namespace
}  // namespace tilestep

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tilestep;
  try {
    Program program = deserializeProgram({reinterpret_cast<const char*>(data), size}, ops::registered());
    toText(program);
    decompose(program);
    verify(program);
    if (isSmall(program)) runBriefly(program);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
