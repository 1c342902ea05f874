#pragma once

#include <deque>
#include <functional>

#include "emu/device/device_program.h"
#include "emu/machine/host_plan.h"
#include "ir/core/engine.h"

namespace tilestep::emu {

/// Direct access to the SRAM of one IPU's tiles.
struct SramWindow {
  std::byte* base = nullptr;
  std::int64_t tileStride = 0;

  std::byte* at(std::int64_t tile, Bytes address) const { return base + tile * tileStride + address.count(); }
};

/// The SRAM of one IPU. Only the addresses that the program uses are backed, and only once they are touched.
class Sram {
 public:
  Sram(std::int64_t tiles, Bytes endAddress);
  Sram(const Sram&) = delete;
  Sram& operator=(const Sram&) = delete;
  ~Sram();

  const SramWindow& window() const { return window_; }

 private:
  SramWindow window_;
  std::size_t bytes_;
};

/// Ways to break the machine on purpose, to see that its results come from its parts.
struct Faults {
  /// In the default mode, asked about each message of each on-chip exchange, counted through the step's transfers.
  std::function<bool(const Step&, std::int64_t message)> dropsMessage;
  /// In the clocked mode, these may change what a tile puts on its bus in one cycle, and a packet on the named channel.
  std::function<void(const Step&, std::span<std::byte> word)> onBus;
  std::function<void(const std::string& channel, std::span<std::byte> packet)> onChannel;
  /// Called after a step's vertices have run on an IPU of the system, with that IPU's memory.
  std::function<void(const Step&, std::int64_t ipu, const SramWindow&)> afterCompute;
};

/// Whether the value of a variable is in tile memory, in a run of that kind.
bool isOnTiles(const DeviceProgram& device, const DeviceVariable& variable, bool timingOnly);

/// What the machine keeps between runs. The SystemC modules are built afresh for each run, around this.
class Hardware {
 public:
  /// Uploads the program's constants and variables; with `timingOnly`, only those that steer control.
  Hardware(const DeviceProgram& device, bool timingOnly);

  Faults faults;
  RemoteMemory remote;
  /// How many compute sets each tile group of the system has run, which seeds stochastic rounding.
  std::vector<std::uint64_t> computeSetsRun;

  const SramWindow& sram(std::int64_t ipu) const { return srams_[ipu].window(); }
  /// It is made at its first use.
  std::shared_ptr<const HostPlan> hostPlanOf(const TransferPlan& plan, const SramWindow& sram);

  Tensor read(VariableId variable, std::int64_t replica) const;
  void write(VariableId variable, std::int64_t replica, const Tensor& value);

 private:
  const DeviceProgram& device_;
  bool timingOnly_;
  std::deque<Sram> srams_;
  std::map<std::pair<const TransferPlan*, std::int64_t>, std::shared_ptr<const HostPlan>> hostPlans_;
  /// Variables that are not in tile memory, once the host has written them.
  std::map<std::pair<VariableId, std::int64_t>, Tensor> hostCopies_;
};

}  // namespace tilestep::emu
