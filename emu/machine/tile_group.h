#pragma once

#include <deque>

#include "emu/machine/steady_state.h"
#include "emu/machine/sync_controller.h"

namespace tilestep::emu {

/// The compute tiles or the IO tiles of one IPU. A group follows the program by itself: it runs its own compute sets,
/// stops at the barriers that it is part of, and passes over the rest.
class TileGroup : public sc_core::sc_module {
 public:
  TileGroup(const sc_core::sc_module_name& name, Run& run, Chips& chips, SyncController& sync, SteadyState& steady,
            std::int64_t replica, Place place, StepId entry);

  Cycles lastEnd() const { return lastEnd_; }
  void describe(Snapshot& snapshot);

 private:
  /// A position among the children of a control step.
  struct Cursor {
    const Step* step;
    std::int64_t next;
    std::int64_t end;
  };

  void advance();
  /// The next step that the group has a part in, or null at the end of the program.
  const Step* nextStep();
  void enter(const Step& step);
  void begin(const Step& step);
  /// Shows the value at a probe.
  void show(const Step& step);
  /// Notes a part of the current step, which ends now or later.
  void endPart(Cycles start, Cycles end, bool isTaken = false);
  /// Goes past the step whose last part has just ended.
  void leaveStep();
  void reportProgress();

  Run& run_;
  Chips& chips_;
  SyncController& sync_;
  SteadyState& steady_;
  std::int64_t replica_;
  Place place_;
  std::int64_t ipu_;
  std::vector<Cursor> cursors_;
  Ints barriersBefore_;
  double stepsPassed_ = 0;
  double stepsInAll_;
  std::int64_t steeringSteps_ = 0;  ///< How many it has begun that steer control.
  Cycles lastEnd_;

  const Step* current_ = nullptr;
  std::int64_t partsKnown_ = 0;
  bool isTaken_ = false;
  Arrival arrival_;
  /// The parts of the current step that are still to be recorded. Each is, when it ends.
  std::deque<traces::Event> parts_;
  sc_core::sc_event partEnded_;
};

}  // namespace tilestep::emu
