#include "tests/emu/harness.h"

#include "interp/interpreter.h"
#include "ir/core/printer.h"

namespace tilestep::test {

Program streamed(const std::vector<TensorType>& inputs, const GraphBody& body, std::int64_t replicas) {
  Program program{.replicas = replicas};
  Builder builder(program, program.addGraph("main"));
  program.entries["main"] = builder.graphId();
  Values loaded;
  for (const TensorType& type : inputs) loaded.push_back(builder.load(program.add(Stream{"in", type})).named("in"));
  for (const Value result : body(builder, loaded)) {
    builder.store(program.add(Stream{"out", result.type(), Direction::ToHost}), result);
  }
  return program;
}

std::vector<Tensor> runOnRandomInputs(Engine& engine, const Program& program) {
  std::map<std::pair<StreamId, std::int64_t>, std::int64_t> loads;
  std::multimap<std::pair<StreamId, std::int64_t>, Tensor> stored;
  engine.run("main", {.load =
                          [&](StreamId stream, std::int64_t replica) {
                            std::mt19937 random(stream.index * 1'000'000 + replica * 1000 + loads[{stream, replica}]++);
                            return randomTensor(program[stream].type, random);
                          },
                      .store = [&](StreamId stream, std::int64_t replica,
                                   const Tensor& value) { stored.emplace(std::pair(stream, replica), value); }});
  std::vector<Tensor> values;
  for (const auto& [key, value] : stored) values.push_back(value);
  return values;
}

emu::Target mk2With(std::int64_t tiles) {
  static const emu::Target mk2 = emu::loadTarget("mk2");
  emu::Target target = mk2;
  target.tile.count = tiles;
  return target;
}

testing::AssertionResult matchesInterpreter(const Program& program, const emu::Target& target, RunOptions options,
                                            double tolerance) {
  const std::unique_ptr<Engine> interpreter = interp::makeInterpreter(program);
  emu::Emulator emulator(program, target, options);
  options.timingOnly = true;
  emu::Emulator timer(program, target, options);
  const auto failure = [&](const std::string& what) {
    return testing::AssertionFailure() << what << "\n" << toText(program) << emulator.listing();
  };
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> expected = runOnRandomInputs(*interpreter, program),
                              actual = runOnRandomInputs(emulator, program);
    if (actual.size() != expected.size()) return failure("another number of stores");
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const testing::AssertionResult close =
          isClose(actual[i], expected[i], isFloat(expected[i].dtype()) ? tolerance : 0);
      if (!close) return failure("store " + std::to_string(i) + ": " + close.message());
    }
    timer.run("main", {});
    if (timer.cycles() != emulator.cycles()) return failure("other cycles without payloads");
  }
  return testing::AssertionSuccess();
}

}  // namespace tilestep::test
