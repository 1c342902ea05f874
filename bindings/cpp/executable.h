#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "bindings/cpp/host_side.h"
#include "bindings/cpp/turns.h"
#include "emu/emulator.h"
#include "tilestep/options.h"
#include "traces/summary.h"
#include "traces/writer.h"

namespace tilestep {

struct ExecutionOptions {
  RunOptions run;
  /// The interpreter needs none of the rest.
  emu::Target target;
  std::optional<traces::WriterOptions> profile;
  /// Writes the profile without waiting for a run, as is always done for a program that does not fit.
  bool profilesCompilation = false;
  std::map<std::string, std::string> notes;  ///< How the program was made, for the profile.
};

/// A program that is ready to run, with its state and its profile. Every front end runs programs through this.
/// Threads may share one: they take turns.
class Executable final : public Engine {
 public:
  /// `program` has been through compile(). One that does not fit is accepted, so that it has a profile.
  /// Backend::Check holds each op to `reference`; without one, it only shows values to RunHooks::observe.
  Executable(Program program, const ExecutionOptions& options, std::optional<Program> reference = {},
             passes::Teams teams = {});
  /// For a device program that has no Program behind it, and so no state.
  Executable(emu::DeviceProgram device, const ExecutionOptions& options);
  ~Executable() override;

  const Program& program() const { return program_; }
  /// Null on the interpreter.
  emu::Emulator* emulator() const { return emulator_; }

  /// Throws OutOfMemory, as does every method that touches the program's state.
  void checkFits() const;

  /// A run that throws leaves the variables as far as it had got.
  void run(const std::string& entry, const RunHooks& hooks) override { runNamed(entry, hooks, ""); }
  /// `name` labels the run in the profile.
  void runNamed(const std::string& entry, const RunHooks& hooks, const std::string& name);
  /// How often a replica shows each probe to RunHooks::observe in a run.
  std::map<ProbeId, double> probeCounts(const std::string& entry) const;
  /// The interpreter always rounds to nearest, and ignores this.
  void seedRounding(std::uint64_t seed);

  /// False for the variables that a timing-only run has no use for, so that the host need not upload them.
  bool holds(VariableId variable) const;
  /// These two deal in the whole tensor, wherever it is kept: see host_side.h.
  Tensor read(VariableId variable, std::int64_t replica) override;
  void write(VariableId variable, std::int64_t replica, const Tensor& value) override;
  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override;
  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override;

  /// Of the last run; before any, of memory alone. The interpreter has none.
  std::optional<traces::Summary> summary();
  /// All that has been recorded. Throws unless the options asked for a profile on the emulator.
  traces::Profile profile();

 private:
  struct Checking;

  void startEmulator(std::unique_ptr<emu::Emulator> emulator, const ExecutionOptions& options);
  void checkReplica(std::int64_t replica) const;

  Program program_;
  std::unique_ptr<Engine> engine_;
  emu::Emulator* emulator_ = nullptr;  ///< Part of `engine_`.
  std::unique_ptr<HostSide> host_;
  std::unique_ptr<Checking> checking_;
  std::optional<Program> checkedForFloats_;
  std::unique_ptr<traces::Analyser> analyser_;
  std::unique_ptr<traces::ProfileWriter> writer_;
  std::map<std::string, std::string> notes_;
  Turns turns_;
};

}  // namespace tilestep
