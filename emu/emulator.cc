#include "emu/emulator.h"

#include <algorithm>

#include "emu/device/listing.h"
#include "emu/lower/lower.h"
#include "emu/machine/simulation.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

StepId rootOf(const DeviceProgram& device, const std::string& entry) {
  const auto root = device.entries.find(entry);
  if (root == device.entries.end()) throw Error("the program has no entry point '{}'", entry);
  return root->second;
}

}  // namespace

Emulator::Emulator(const Program& program, const Target& target, const RunOptions& options)
    : Emulator(lower(program, target, options), options) {}

Emulator::Emulator(DeviceProgram device, const RunOptions& options)
    : options_(options), device_(std::make_unique<DeviceProgram>(std::move(device))) {
  options_.clocked = ticks(options);
}

Emulator::~Emulator() = default;

void Emulator::checkFits() const {
  if (!toleratesOverflow_) emu::checkFits(*device_);
}

const traces::StaticProgram& Emulator::staticProgram() const { return device_->description; }

std::string Emulator::listing() const { return toText(*device_); }

std::map<ProbeId, double> Emulator::probeCounts(const std::string& entry) const {
  return emu::probeCounts(*device_, rootOf(*device_, entry));
}

Hardware& Emulator::hardware() {
  if (!hardware_) {
    checkFits();
    hardware_ = std::make_unique<Hardware>(*device_, options_.timingOnly);
    for (const DeviceVariable& variable : device_->variables) {
      if (!options_.timingOnly) hardware_->remote.start(variable.declaration, device_->replicas);
    }
  }
  return *hardware_;
}

void Emulator::run(const std::string& entry, const RunHooks& hooks) {
  const StepId root = rootOf(*device_, entry);
  Hardware& machine = hardware();
  for (traces::Recorder* const recorder : recorders) recorder->beginRun(entry);
  cycles_ = simulate(*device_, machine, options_, root, hooks, recorders);
  for (traces::Recorder* const recorder : recorders) recorder->endRun(cycles());
}

void Emulator::seedRounding(std::uint64_t seed) {
  options_.seed = seed;
  std::ranges::fill(hardware().computeSetsRun, 0);
}

bool Emulator::holds(VariableId variable) const {
  return !options_.timingOnly || isOnTiles(*device_, device_->variables.at(variable.index), true);
}

Tensor Emulator::read(VariableId variable, std::int64_t replica) { return hardware().read(variable, replica); }

void Emulator::write(VariableId variable, std::int64_t replica, const Tensor& value) {
  hardware().write(variable, replica, value);
}

Tensor Emulator::read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) {
  return hardware().remote.read(buffer, replica, entry);
}

void Emulator::write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) {
  hardware().remote.write(buffer, replica, entry, value);
}

}  // namespace tilestep::emu
