#include "emu/machine/simulation.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "emu/machine/clocked/clocked_chips.h"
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
      : sc_module(name),
        run_(run),
        chips_(run.options.clocked ? std::unique_ptr<Chips>(new ClockedChips(run))
                                   : std::make_unique<SteppedChips>(run)),
        links_(run, *chips_),
        copier_(run, *chips_),
        controller_(run, *chips_, links_, copier_, run.ipus() * (run.device.ioTiles > 0 ? 2 : 1)),
        steady_(run, [this](Snapshot& snapshot) { describe(snapshot); }) {
    const DeviceProgram& device = run.device;
    for (const std::int64_t ipu : range(run.ipus())) {
      run.backlogs.emplace_back(run, ipu);
      for (const TileSet set : {TileSet::Compute, TileSet::Io}) {
        if (device.tilesOf(set).count == 0) continue;
        groups_.emplace_back(fmt::format("ipu{}_{}", ipu, nameOf(set)).c_str(), run, *chips_, controller_, steady_,
                             ipu / device.ipusPerReplica, Place{ipu % device.ipusPerReplica, set}, entry);
      }
    }
  }

  /// Returns the length of the run.
  Cycles simulate() {
    std::optional<Waveforms> waveforms;
    if (!run_.options.vcd.empty()) {
      connect(waveforms.emplace(run_));
      waveforms->record([this] { return controller_.isFinished(); });
    }
    if (!controller_.isFinished()) sc_core::sc_start();
    // Even after a fault, the steps that have started leave their results.
    for (Backlog& backlog : run_.backlogs) backlog.settle();
    run_.faults.rethrow();
    if (!controller_.isFinished()) {
      throw Error("the run stopped early: a module of your own ended it, or never answered");
    }
    if (waveforms) waveforms->publish();
    links_.reportLoads();
    return std::ranges::max_element(groups_, {}, &TileGroup::lastEnd)->lastEnd();
  }

 private:
  void describe(Snapshot& snapshot) {
    for (TileGroup& group : groups_) group.describe(snapshot);
    controller_.describe(snapshot);
    links_.describe(snapshot);
    copier_.describe(snapshot);
    run_.agenda.describe(snapshot);
  }

  void connect(Waveforms& waveforms) const {
    const auto [first, end] = run_.options.vcdTiles.value_or(std::pair(0, 16));
    for (const std::int64_t ipu : range(run_.ipus())) {
      for (auto tile = std::max<std::int64_t>(first, 0); tile < std::min(end, run_.device.target.tile.count); ++tile) {
        const std::string scope = fmt::format("ipu{}.tile{}", ipu, tile);
        const Tile::Pins& pins = static_cast<const ClockedChips&>(*chips_).tile(ipu, tile).pins;
        waveforms.add(scope, "state", 3, [&pins] { return pins.state; });
        waveforms.add(scope, "slot", 4, [&pins] { return pins.slot; });
        waveforms.add(scope, "issuing", 1, [&pins] { return pins.issuing; });
        waveforms.add(scope, "sending", 1, [&pins] { return pins.sending; });
        waveforms.add(scope, "word", 32, [&pins] { return pins.word; });
        waveforms.add(scope, "receiving", 1, [&pins] { return pins.hearing >= 0; });
        waveforms.add(scope, "source", 16, [&pins] { return std::max(pins.hearing, 0); });
      }
    }
    for (const std::int64_t group : range(2 * run_.ipus())) {
      const Place place = placeOfGroup(group);
      waveforms.add("sync", fmt::format("ipu{}_{}_waiting", place.ipu, nameOf(place.tileSet)), 1,
                    [this, group] { return controller_.isWaiting(group); });
    }
    for (const auto* const channels : {&copier_.channels(), &links_.channels()}) {
      for (const std::unique_ptr<Channel>& channel : *channels) {
        waveforms.add("links", channel->spec.name, 1, [&channel] { return channel->isBusy(); });
      }
    }
  }

  Run& run_;
  std::unique_ptr<Chips> chips_;
  LinkNetwork links_;
  StreamCopier copier_;
  SyncController controller_;
  SteadyState steady_;
  std::deque<TileGroup> groups_;
};

}  // namespace

Cycles simulate(const DeviceProgram& device, Hardware& hardware, const RunOptions& options, StepId entry,
                const RunHooks& hooks, const std::vector<traces::Recorder*>& recorders) {
  SystemcKernel kernel;
  const RunHooks yielding = kernel.yielding(hooks);
  Run run{device, hardware, options, yielding, recorders};
  const Interruptible betweenTiles([&] {
    if (yielding.progress) yielding.progress(run.shareDone);
  });
  try {
    Machine machine("machine", run, entry);
    return machine.simulate();
  } catch (const sc_core::sc_report& report) {
    throw Error("SystemC refuses a module of your own: {}: {}", report.get_msg_type(), report.get_msg());
  }
}

}  // namespace tilestep::emu
