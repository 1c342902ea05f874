#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "emu/target/target.h"
#include "ir/core/engine.h"
#include "ir/core/run_options.h"
#include "traces/profile.h"

namespace tilestep::emu {

struct DeviceProgram;
class Hardware;

/// Lowers a program for a machine, and runs it there.
class Emulator final : public Engine {
 public:
  /// `program` holds only primitives. One that does not fit is lowered all the same, so that it has a profile.
  /// Only with Backend::Check or floating-point checks does it show values to RunHooks::observe.
  Emulator(const Program& program, const Target& target, const RunOptions& options = {});
  /// For a program that is lowered already.
  Emulator(DeviceProgram device, const RunOptions& options);
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;
  ~Emulator() override;

  /// Throws OutOfMemory, naming the tile, the step and the largest live tensors. Every method of Engine checks this.
  void checkFits() const;
  /// From now on a program that does not fit runs all the same, as if the tiles' addresses went on.
  void tolerateOverflow() { toleratesOverflow_ = true; }

  const traces::StaticProgram& staticProgram() const;
  const DeviceProgram& deviceProgram() const { return *device_; }
  /// The device program, for people.
  std::string listing() const;

  /// How often a replica shows each probe to RunHooks::observe in a run. Both arms of a branch count.
  std::map<ProbeId, double> probeCounts(const std::string& entry) const;

  /// These see every later run, and must outlive it.
  std::vector<traces::Recorder*> recorders;

  void run(const std::string& entry, const RunHooks& hooks) override;
  /// Starts stochastic rounding afresh, as if RunOptions::seed had been `seed`.
  void seedRounding(std::uint64_t seed);
  /// The length of the last run.
  std::int64_t cycles() const { return cycles_.count(); }

  /// Whether a run reads the variable's value. A timing-only one reads only what its branches depend on.
  bool holds(VariableId variable) const;
  Tensor read(VariableId variable, std::int64_t replica) override;
  void write(VariableId variable, std::int64_t replica, const Tensor& value) override;
  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) override;
  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) override;

  /// Tile memory and the faults to inject, for those who study the machine itself.
  Hardware& hardware();

 private:
  RunOptions options_;
  std::unique_ptr<DeviceProgram> device_;
  std::unique_ptr<Hardware> hardware_;
  Cycles cycles_;
  bool toleratesOverflow_ = false;
};

}  // namespace tilestep::emu
