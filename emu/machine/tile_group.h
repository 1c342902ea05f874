#pragma once

#include "emu/machine/protocol.h"

namespace tilestep::emu {

/// The compute tiles or the IO tiles of one IPU. A group follows the program by itself: it runs its own compute sets,
/// stops at the barriers that it is part of, and passes over the rest.
class TileGroup : public sc_core::sc_module {
 public:
  TileGroup(const sc_core::sc_module_name& name, Run& run, std::int64_t replica, Place place, StepId entry);

  Initiator sync{"sync"};
  tlm_utils::multi_passthrough_target_socket<TileGroup> memory{"memory"};

  Cycles lastEnd() const { return lastEnd_; }
  bool isFinished() const { return cursors_.empty() && intervals_.empty() && !isWaiting_; }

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
  void compute(const Step& step);
  void arriveAt(const Step& step);
  void leaveBarrier();
  void reportProgress();
  bool grantMemory(int initiator, tlm::tlm_generic_payload& payload, tlm::tlm_dmi& grant);

  Run& run_;
  std::int64_t replica_;
  Place place_;
  std::int64_t ipu_;
  std::vector<Cursor> cursors_;
  Ints barriersBefore_;
  double stepsPassed_ = 0;
  double stepsInAll_;
  Cycles lastEnd_;

  Arrival arrival_;
  bool isWaiting_ = false;
  sc_core::sc_event release_;
  Completion computing_;
  sc_core::sc_event computed_;
  /// What the group is busy with, last first. Each is recorded when it ends.
  std::vector<traces::Event> intervals_;
};

}  // namespace tilestep::emu
