#pragma once

#include "emu/device/device_program.h"
#include "emu/emulator.h"
#include "ir/core/emit.h"
#include "tests/support/tensors.h"

namespace tilestep::test {

/// A program whose main graph loads `inputs`, applies `body` and stores its results.
Program streamed(const std::vector<TensorType>& inputs, const GraphBody& body, std::int64_t replicas = 1);

/// Runs "main" on seeded random inputs, which differ by replica and by transfer. Returns what was stored, ordered by
/// stream, then replica, then time.
std::vector<Tensor> runOnRandomInputs(Engine& engine, const Program& program);

emu::Target mk2With(std::int64_t tiles);

/// Keeps the events of the last run.
class EventLog final : public traces::Recorder {
 public:
  std::vector<traces::Event> events;

  void beginRun(const std::string& /*entry*/) override { events.clear(); }
  void record(const traces::Event& event) override { events.push_back(event); }
  void endRun(std::int64_t /*cycles*/) override {}
};

/// Whether the emulator stores what the interpreter does, in two runs, and takes as long without payloads.
testing::AssertionResult matchesInterpreter(const Program& program, const emu::Target& target, RunOptions options = {},
                                            double tolerance = 0);

}  // namespace tilestep::test
