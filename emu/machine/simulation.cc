#include "emu/machine/simulation.h"

#include <algorithm>

#include "emu/machine/host.h"
#include "emu/machine/interconnect.h"
#include "emu/machine/sync_controller.h"
#include "emu/machine/systemc_kernel.h"
#include "emu/machine/tile_group.h"
#include "emu/machine/waveforms.h"
#include "ir/base/error.h"

/// The SystemC library refers to this, and a program that loads the library fails without it. It is never called.
extern "C" __attribute__((visibility("default"), weak)) int sc_main(int /*argc*/, char** /*argv*/) { return 1; }

namespace tilestep::emu {
namespace {

/// The modules, wired together.
class Machine : public sc_core::sc_module {
 public:
  Machine(const sc_core::sc_module_name& name, Run& run, StepId entry)
      : sc_module(name), controller_("sync", run), ladder_("ladder", run), host_("host", run) {
    const DeviceProgram& device = run.device;
    controller_.ladder.bind(ladder_.socket);
    for (const std::int64_t ipu : range(run.ipuOf(device.replicas, 0))) {
      if (ipu % device.target.hostLink.ipus == 0) {
        hostLinks_.push_back(std::make_unique<HostLink>(fmt::format("hostLink{}", hostLinks_.size()).c_str(), run));
        hostLinks_.back()->host.bind(host_.socket);
      }
      fabrics_.push_back(std::make_unique<ExchangeFabric>(fmt::format("fabric{}", ipu).c_str(), run));
      if (run.options.clocked) {
        chips_.push_back(std::make_unique<ClockedChip>(fmt::format("ipu{}", ipu).c_str(), run));
        run.chips.push_back(chips_.back().get());
      }
      controller_.fabrics.bind(fabrics_.back()->socket);
      controller_.hostLinks.bind(hostLinks_.back()->socket);

      for (const TileSet set : {TileSet::Compute, TileSet::Io}) {
        if (device.tilesOf(set).count == 0) continue;
        const std::int64_t replica = ipu / device.ipusPerReplica;
        const Place place{ipu % device.ipusPerReplica, set};
        TileGroup& group = *groups_.emplace_back(
            std::make_unique<TileGroup>(fmt::format("ipu{}_{}", ipu, nameOf(set)).c_str(), run, replica, place, entry));
        group.sync.bind(controller_.socket);
        for (MemoryPort* const port : {&fabrics_.back()->tiles, &hostLinks_.back()->tiles, &ladder_.tiles}) {
          port->connect(run.groupOf(replica, place), group.memory);
        }
      }
    }
    if (!run.options.vcd.empty()) connectWaveforms(run);
  }

  void start() {
    if (waveforms_) {
      waveforms_->simulate();
    } else {
      sc_core::sc_start();
    }
  }

  /// The length of the run.
  Cycles finish() {
    if (!std::ranges::all_of(groups_, &TileGroup::isFinished)) throw Error("{}", controller_.describeDeadlock());
    if (waveforms_) waveforms_->finish();
    return (*std::ranges::max_element(groups_, {}, &TileGroup::lastEnd))->lastEnd();
  }

 private:
  void connectWaveforms(Run& run) {
    waveforms_ = std::make_unique<Waveforms>(run);
    for (const std::int64_t ipu : range(std::ssize(chips_))) {
      waveforms_->add(*chips_[ipu], ipu);
      for (const TileSet set : {TileSet::Compute, TileSet::Io}) {
        waveforms_->add(fmt::format("sync.ipu{}_{}_waiting", ipu, nameOf(set)), 1,
                        [this, group = groupIndex({ipu, set})] { return controller_.isWaiting(group); });
      }
    }
    const auto addLinks = [&](const auto& links) {
      for (const auto& link : links) {
        waveforms_->add(fmt::format("links.{}", link->basename()), 1, [&link] { return link->activity.isActive(); });
      }
    };
    addLinks(hostLinks_);
    addLinks(ladder_.links());
  }

  SyncController controller_;
  Ladder ladder_;
  Host host_;
  std::vector<std::unique_ptr<HostLink>> hostLinks_;
  std::vector<std::unique_ptr<ExchangeFabric>> fabrics_;
  std::vector<std::unique_ptr<TileGroup>> groups_;
  std::vector<std::unique_ptr<ClockedChip>> chips_;
  std::unique_ptr<Waveforms> waveforms_;
};

}  // namespace

Cycles simulate(const DeviceProgram& device, Hardware& hardware, const RunOptions& options, StepId entry,
                const RunHooks& hooks, const std::vector<traces::Recorder*>& recorders) {
  // SystemC takes a time that grows with the square of the number of modules to take them down again.
  constexpr std::int64_t mostClockedTiles = 16384;
  const std::int64_t tiles = device.replicas * device.ipusPerReplica * device.target.tile.count;
  if (options.clocked && tiles > mostClockedTiles) {
    throw Error("the clocked mode takes up to {} tiles in all, not {}", mostClockedTiles, tiles);
  }
  SystemcKernel kernel;
  const RunHooks yielding = kernel.yielding(hooks);
  Run run{device, hardware, options, yielding, recorders};
  const Interruptible betweenTiles([&] {
    if (yielding.progress) yielding.progress(run.shareDone);
  });
  Machine machine("machine", run, entry);
  machine.start();
  if (run.fault) std::rethrow_exception(run.fault);
  return machine.finish();
}

}  // namespace tilestep::emu
