#pragma once

#include <map>

#include "emu/lower/memory/view.h"
#include "emu/lower/planner/access.h"

namespace tilestep::emu {

/// How far a transfer's sources are from its listeners.
enum class Reach : std::uint8_t { SameGroup, SameIpu, OverLinks };

/// Turns settled views into transfers, and shares one plan between all that are alike.
class TransferPlanner {
 public:
  /// Without `keepMessages`, plans hold only their timing.
  TransferPlanner(const Target& target, bool keepMessages) : target_(target), keepMessages_(keepMessages) {}

  /// Brings each tile of `grid` its box of the view. The caller sets the transfer's target.
  Transfer toTiles(const View& view, const Layout& grid, const Access& access, Reach reach);

  /// The whole view as one box in the host's memory.
  Transfer toHost(const View& view);

  /// Bytes from the start of the one source to the start of a box.
  struct Parcel {
    std::int64_t sender = 0;
    Bytes bytes;
  };
  /// A plan that brings each set of listeners its parcels.
  std::shared_ptr<const TransferPlan> ofParcels(
      const std::vector<std::pair<std::vector<std::int32_t>, std::vector<Parcel>>>& boxes, bool paired,
      Reach reach) const;

 private:
  const Target& target_;
  bool keepMessages_;
  std::vector<Message> spareMessages_;  ///< Empty, with room that the host need not map again for each plan.
  std::map<Ints, std::shared_ptr<const TransferPlan>> plans_;
};

}  // namespace tilestep::emu
