#include "bindings/cpp/executable.h"

#include "bindings/cpp/check/checked_run.h"
#include "bindings/cpp/float_checks.h"
#include "emu/device/device_program.h"
#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/passes/probes.h"

namespace tilestep {
namespace {

/// traces/ cannot know Error, which is all that callers expect.
template <class Work>
auto withProfile(const Work& work) {
  try {
    return work();
  } catch (const traces::ProfileError& error) {
    throw Error("{}", error.what());
  }
}

}  // namespace

struct Executable::Checking {
  Reference reference;
  Leeway leeway;
};

Executable::Executable(Program program, const ExecutionOptions& options, std::optional<Program> reference,
                       passes::Teams teams)
    : program_(std::move(program)) {
  const RunOptions& run = options.run;
  if (run.timingOnly && run.backend != Backend::Emulator) {
    throw Error("a timing-only run computes no values, so it needs the backend 'emu', not '{}'", nameOf(run.backend));
  }
  if (run.floatingPointChecks && !run.timingOnly) checkedForFloats_ = reference.value_or(program_);
  if (run.backend == Backend::Check && reference) {
    checking_ = std::make_unique<Checking>(Checking{Reference(std::move(*reference)), Leeway::of(run)});
  }
  if (run.backend == Backend::Interpreter) {
    engine_ = interp::makeInterpreter(program_);
  } else {
    withProfile([&] { startEmulator(std::make_unique<emu::Emulator>(program_, options.target, run), options); });
  }
  host_ = std::make_unique<HostSide>(*engine_, program_, std::move(teams));
}

Executable::Executable(emu::DeviceProgram device, const ExecutionOptions& options) {
  withProfile([&] { startEmulator(std::make_unique<emu::Emulator>(std::move(device), options.run), options); });
  host_ = std::make_unique<HostSide>(*engine_, program_, passes::Teams{});
}

Executable::~Executable() = default;

void Executable::startEmulator(std::unique_ptr<emu::Emulator> emulator, const ExecutionOptions& options) {
  notes_ = options.notes;
  emulator_ = emulator.get();
  engine_ = std::move(emulator);
  analyser_ = std::make_unique<traces::Analyser>(emulator_->staticProgram());
  emulator_->recorders.push_back(analyser_.get());
  if (!options.profile) return;

  traces::StaticProgram annotated = emulator_->staticProgram();
  annotated.options.insert(options.notes.begin(), options.notes.end());
  writer_ = std::make_unique<traces::ProfileWriter>(annotated, *options.profile);
  emulator_->recorders.push_back(writer_.get());
  // Otherwise an older profile stays until there is a whole run to replace it with.
  if (options.profilesCompilation || analyser_->summary().memory.tilesOverCapacity > 0) writer_->publish();
}

void Executable::checkFits() const {
  if (emulator_ != nullptr) emulator_->checkFits();
}

void Executable::checkReplica(std::int64_t replica) const {
  if (replica < 0 || replica >= host_->replicas()) {
    throw Error("there is no replica {}: the program has {}", replica, host_->replicas());
  }
}

void Executable::runNamed(const std::string& entry, const RunHooks& hooks, const std::string& name) {
  const auto turn = turns_.take();
  if (writer_) writer_->nameNextRun(name);
  withProfile([&] {
    std::optional<FloatChecks> floats;
    const RunHooks watched = checkedForFloats_ ? floats.emplace(*checkedForFloats_, *host_).watching(hooks) : hooks;
    if (checking_) return runChecked(*emulator_, *host_, checking_->reference, checking_->leeway, entry, watched);
    host_->run(entry, watched);
  });
}

std::map<ProbeId, double> Executable::probeCounts(const std::string& entry) const {
  return emulator_ != nullptr ? emulator_->probeCounts(entry) : passes::probeCounts(program_, program_.entry(entry));
}

void Executable::seedRounding(std::uint64_t seed) {
  const auto turn = turns_.take();
  if (emulator_ != nullptr) emulator_->seedRounding(seed);
}

bool Executable::holds(VariableId variable) const { return emulator_ == nullptr || emulator_->holds(variable); }

Tensor Executable::read(VariableId variable, std::int64_t replica) {
  checkReplica(replica);
  const auto turn = turns_.take();
  return host_->read(variable, replica);
}

void Executable::write(VariableId variable, std::int64_t replica, const Tensor& value) {
  checkReplica(replica);
  const auto turn = turns_.take();
  host_->write(variable, replica, value);
}

Tensor Executable::read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) {
  checkReplica(replica);
  const auto turn = turns_.take();
  return host_->read(buffer, replica, entry);
}

void Executable::write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) {
  checkReplica(replica);
  const auto turn = turns_.take();
  host_->write(buffer, replica, entry, value);
}

std::optional<traces::Summary> Executable::summary() {
  if (!analyser_) return {};
  const auto turn = turns_.take();
  traces::Summary summary = analyser_->summary();
  summary.options.insert(notes_.begin(), notes_.end());
  return summary;
}

traces::Profile Executable::profile() {
  if (emulator_ == nullptr) throw Error("the interpreter counts no cycles, so it has no profile; use the emulator");
  if (!writer_) throw Error("this session keeps no profile; give it a folder for one");
  const auto turn = turns_.take();
  return withProfile([&] { return writer_->read(); });
}

}  // namespace tilestep
