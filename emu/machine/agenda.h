#pragma once

#include <exception>
#include <functional>
#include <vector>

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
  /// Within a cycle, things end first, then barriers complete, and then links are given out.
  enum class Phase : std::uint8_t { Ending, Barriers, Claims };

  struct Slot {
    Cycles cycle;
    Phase phase = Phase::Ending;
    std::int64_t rank = 0;  ///< Breaks ties.

    auto operator<=>(const Slot&) const = default;
  };

  Agenda(const sc_core::sc_module_name& name, const Timebase& time, FaultKeeper& faults);

  void add(Slot slot, std::function<void()> action);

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
  bool isActing_ = false;
  sc_core::sc_event due_;
};

}  // namespace tilestep::emu
