#pragma once

#include "emu/machine/agenda.h"
#include "emu/machine/backlog.h"
#include "ir/core/engine.h"
#include "ir/core/run_options.h"

namespace tilestep::emu {

/// What all the modules of one run share.
struct Run {
  const DeviceProgram& device;
  Hardware& hardware;
  const RunOptions& options;
  const RunHooks& hooks;
  const std::vector<traces::Recorder*>& recorders;

  Timebase time{device.target.clockHz};
  FaultKeeper faults;
  Agenda agenda{"agenda", time, faults};
  ThreadTeam team;
  std::vector<Backlog> backlogs;  ///< By IPU of the system.
  double shareDone = 0;
  std::int64_t stepsBegun = 0;
  /// What SteadyState has passed over. SystemC's time leaves it out, and recorded times take it in.
  Cycles skipped;

  Cycles now() const { return time.now(); }
  std::int64_t ipus() const { return device.replicas * device.ipusPerReplica; }
  std::int64_t ipuOf(std::int64_t replica, std::int64_t ipu) const { return replica * device.ipusPerReplica + ipu; }
  /// The number of a tile group within the system.
  std::int64_t groupOf(std::int64_t replica, Place place) const { return 2 * ipuOf(replica, 0) + groupIndex(place); }
  Windows memoryOf(std::int64_t replica) {
    return [this, replica](Place place) { return backlogs[ipuOf(replica, place.ipu)].settle(); };
  }

  bool carriesData(const Step& step) const { return !options.timingOnly || step.steersControl; }
  bool carriesData(const Transfer& transfer) const {
    return !options.timingOnly || device[transfer.target].steersControl;
  }
};

/// Counts what is still under way in a step.
class Completion {
 public:
  /// `finish` is called once all that is added has been done, and so has the setting up, which counts as one.
  void start(std::function<void()> finish) {
    finish_ = std::move(finish);
    left_ = 1;
  }
  void add() { ++left_; }
  std::int64_t left() const { return left_; }
  void done() {
    if (--left_ == 0) std::exchange(finish_, {})();
  }

 private:
  std::int64_t left_ = 0;
  std::function<void()> finish_;
};

}  // namespace tilestep::emu
