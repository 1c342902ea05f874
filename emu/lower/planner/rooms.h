#pragma once

#include <map>
#include <optional>

#include "emu/lower/memory/pressure.h"

namespace tilestep::emu {

/// The room that is left for each op. What is live beside an op is known only once the whole program has layouts, code
/// and addresses. So a program is first lowered for speed alone; if it then does not fit, that attempt shows which ops
/// were too large and what room they had, and it is lowered again.
class Rooms {
 public:
  /// Nothing for an op that has not run short.
  std::optional<Bytes> of(const Op* op) const;
  /// Whether layouts should be as even as can be, at the price of more messages.
  bool needsEvenLayouts() const { return needsEvenLayouts_; }

  /// Notes that the steps from `first` up to `end` of this attempt are a kernel of `op`.
  void record(const Op* op, StepId first, StepId end) { uses_.push_back({op, first, end}); }

  /// Learns from an attempt that did not fit. False if another would do no better.
  bool tighten(const DeviceProgram& device);

 private:
  struct Use {
    const Op* op;
    StepId first;
    StepId end;
  };
  /// On the fullest tile of an op's group, beside what is always live.
  struct Need {
    Place place;
    Bytes before;
    Bytes most;
  };

  std::map<const Op*, Need> needsOf(const DeviceProgram& device, const MemoryPressure& pressure) const;
  /// Fits an op into `usable` bytes. Returns whether that changes its room.
  bool limit(const Op* op, const Need& need, Bytes usable);

  std::map<const Op*, Bytes> rooms_;
  std::vector<Use> uses_;
  bool needsEvenLayouts_ = false;
  std::int64_t round_ = 0;
};

}  // namespace tilestep::emu
