#include "bindings/cpp/session_options.h"

#include <algorithm>
#include <cmath>

#include "bindings/cpp/destinations.h"
#include "bindings/cpp/option_table.h"
#include "emu/device/device_program.h"
#include "emu/lower/lower.h"
#include "ir/onnx/external_data.h"
#include "traces/format.h"

namespace tilestep {
namespace {

constexpr std::int64_t maxMicroBatches = std::int64_t{1} << 30;

void checkRange(std::string_view option, std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  if (value < lowest || value > highest) {
    throw Error("{} is {}, but must be from {} to {}", option, value, lowest, highest);
  }
}

void checkWaveformRange(std::string_view option, const std::optional<std::pair<std::int64_t, std::int64_t>>& range,
                        const std::string& vcd) {
  if (!range) return;
  if (vcd.empty()) throw Error("{} needs --vcd", option);
  if (range->first < 0 || range->second <= range->first) {
    throw Error("{} is {}:{}, but must be FIRST:END with 0 <= FIRST < END", option, range->first, range->second);
  }
}

void checkModelOptions(const SessionOptions& options) {
  if (!options.keepFloat32.empty() && options.precision == Precision::Float32) {
    throw Error("--keep-float32 needs a narrower --precision");
  }
  for (const auto& [option, used] : {std::pair{"--optimizer", options.optimizer != OptimizerKind::Sgd},
                                     {"--learning-rate", options.learningRate.has_value()},
                                     {"--freeze", !options.freeze.empty()},
                                     {"--recompute", options.recompute}}) {
    if (used && options.train.empty()) throw Error("{} needs --train LOSS", option);
  }
  if (const double rate = options.learningRate.value_or(0); !std::isfinite(rate) || rate < 0) {
    throw Error("--learning-rate is {}, but must be finite and at least 0", rate);
  }
  if (!options.train.empty() && options.precision == Precision::Float8) {
    throw Error("--precision float8 is for inference; train in float16 or bfloat16");
  }
}

void validate(const SessionOptions& options) {
  checkModelOptions(options);
  checkRange("--ipus", options.ipus, 1, emu::maxIpusPerReplica);
  checkRange("--tensor-parallel", options.tensorParallel, 1, emu::maxIpus / options.ipus);
  checkRange("--replicas", options.replicas, 1, emu::maxIpus / options.ipus / options.tensorParallel);
  checkRange("--batches", options.batches, 1, maxMicroBatches);
  checkRange("--inner-batches", options.innerBatches, 1, maxMicroBatches / options.batches);
  checkWaveformRange("--vcd-tiles", options.vcdTiles, options.vcd);
  checkWaveformRange("--vcd-cycles", options.vcdCycles, options.vcd);
  const double share = options.memoryProportion.value_or(1);
  const bool isProportion = share > 0 && share <= 1;
  if (!isProportion) throw Error("--memory-proportion is {}, but must be above 0 and at most 1", share);
  if (options.ioTiles < 0) throw Error("--io-tiles is {}, but cannot be negative", options.ioTiles);
  if (options.strategy != Strategy::JustInTime && (options.ioTiles == 0 || !options.hostIo)) {
    throw Error("the strategy {} moves the host's data on IO tiles, so it needs --io-tiles and host IO",
                nameOf(options.strategy));
  }
  if (!options.cuts.empty() && std::ssize(options.cuts) != options.ipus - 1) {
    throw Error("--cuts {} makes {} parts, but --ipus is {}", toString(options.cuts), options.cuts.size() + 1,
                options.ipus);
  }
  if (options.backend != Backend::Interpreter) return;
  for (const auto& [option, used] : {std::pair{"--clocked", options.clocked},
                                     {"--vcd", !options.vcd.empty()},
                                     {"--profile", !options.profile.empty()},
                                     {"--partials half", options.partials == Partials::Half},
                                     {"--stochastic-rounding", options.stochasticRounding}}) {
    if (used) throw Error("{} needs the emulator, but the backend is the interpreter", option);
  }
}

void checkResultFiles(const SessionOptions& options, std::vector<std::filesystem::path> read) {
  std::vector<std::filesystem::path> written;
  if (!options.vcd.empty()) written.emplace_back(options.vcd);
  if (!options.profile.empty()) written.push_back(std::filesystem::path(options.profile) / traces::profileFileName);
  if (std::ranges::count(emu::presetNames(), options.target) == 0) read.emplace_back(options.target);
  checkDestinations(written, read);
}

}  // namespace

ExecutionOptions executionOptionsOf(const SessionOptions& options, const onnx::Model& model) {
  return executionOptionsOf(options, model.name(), onnx::filesOf(model));
}

ExecutionOptions executionOptionsOf(const SessionOptions& options, const std::string& name,
                                    std::vector<std::filesystem::path> files) {
  validate(options);
  checkResultFiles(options, std::move(files));
  ExecutionOptions execution{.run = options, .target = emu::loadTarget(options.target), .notes = settingsOf(options)};
  execution.notes["model"] = name;
  for (const auto& [key, value] : options.set) emu::setKey(execution.target, key, value);
  emu::checkChoices(execution.target);
  checkRange("--io-tiles", options.ioTiles, 0, execution.target.tile.count - 1);
  if (!options.profile.empty()) execution.profile = traces::WriterOptions{.folder = options.profile};
  return execution;
}

}  // namespace tilestep
