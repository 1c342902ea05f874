#pragma once

#include <set>

#include "emu/machine/protocol.h"

namespace tilestep::emu {

/// Completes barriers, each IPU's in program order, and has their steps carried out.
class SyncController : public Server<Arrival> {
 public:
  SyncController(const sc_core::sc_module_name& name, Run& run);

  Initiator fabrics{"fabrics"};      ///< By IPU of the system.
  Initiator hostLinks{"hostLinks"};  ///< Likewise.
  Initiator ladder{"ladder"};

  bool isWaiting(std::int64_t group) const { return waiting_[group] != nullptr; }
  /// Who waits for whom, when nothing can move.
  std::string describeDeadlock() const;

 private:
  /// The barriers that one IPU has been through.
  struct Progress {
    std::int64_t count = 0;
    Cycles lastCompleted;
  };

  Cycles serve(Arrival& arrival, Cycles start) override;
  void resolve();
  /// The replicas that meet at the arrival's barrier.
  Ints replicasAt(const Arrival& arrival) const;
  /// When the barrier can start; nothing while a group or an earlier barrier is still to come.
  std::optional<Cycles> earliestStart(const Arrival& arrival, const Ints& replicas) const;
  void complete(const Step& step, const Ints& replicas, Cycles start);
  static void release(const std::vector<Arrival*>& members, const Order& order);

  Run& run_;
  std::vector<Arrival*> waiting_;  ///< By tile group of the system.
  std::vector<Progress> progress_;
  std::vector<Completion> exchanges_;  ///< By the first tile group of each.
  /// The groups whose barriers may have become ready. They are tried in this order, whatever order they came in.
  std::set<std::int64_t> toTry_;
  sc_core::sc_event arrived_;
};

}  // namespace tilestep::emu
