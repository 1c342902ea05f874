#pragma once

#include <exception>
#include <functional>
#include <utility>
#include <vector>

#include "emu/machine/snapshot.h"
#include "emu/machine/timebase.h"

namespace tilestep::emu {

/// Keeps the first exception of a run for its caller, since SystemC cannot pass one on.
class FaultKeeper {
 public:
  /// Runs the body of a process. After a fault, every process falls silent.
  template <class Body>
  void guard(const Body& body) {
    if (fault_) return;
    try {
      body();
    } catch (const sc_core::sc_unwind_exception&) {
      throw;
    } catch (...) {
      fault_ = std::current_exception();
      sc_core::sc_pause();
    }
  }

  void rethrow() const {
    if (fault_) std::rethrow_exception(fault_);
  }

 private:
  std::exception_ptr fault_;
};

/// Decides whatever depends on who came first. It acts once all other processes are done with a cycle, and in an order
/// of its own, so that the order of SystemC's processes decides nothing.
class Agenda : public sc_core::sc_module {
 public:
  /// Within a cycle, things end first, then barriers complete, then links are given out, and then all is settled.
  enum class Phase : std::uint8_t { Ending, Barriers, Claims, Settled };

  struct Slot {
    Cycles cycle;
    Phase phase = Phase::Ending;
    std::int64_t rank = 0;  ///< Breaks ties. It is 0 or comes from `takeRanks`.

    auto operator<=>(const Slot&) const = default;
  };

  Agenda(const sc_core::sc_module_name& name, const Timebase& time, FaultKeeper& faults);

  void add(Slot slot, std::function<void()> action);
  /// The first of `count` ranks that come after all those taken so far.
  std::int64_t takeRanks(std::int64_t count = 1) { return std::exchange(nextRank_, nextRank_ + count); }

  void describe(Snapshot& snapshot) const;
  void describeRank(Snapshot& snapshot, std::int64_t rank) const { snapshot.note(rank == 0 ? 0 : nextRank_ - rank); }

 private:
  struct Item {
    Slot slot;
    std::int64_t number;  ///< Items of one slot keep their order.
    std::function<void()> action;
  };

  static bool isLater(const Item& one, const Item& other);
  void act();

  const Timebase& time_;
  FaultKeeper& faults_;
  std::vector<Item> heap_;
  std::int64_t added_ = 0;
  std::int64_t nextRank_ = 1;
  bool isActing_ = false;
  sc_core::sc_event due_;
};

}  // namespace tilestep::emu
