#pragma once

#include <deque>
#include <set>

#include "emu/machine/link_network.h"
#include "emu/machine/stream_copier.h"

namespace tilestep::emu {

/// A tile group that has reached a barrier.
struct Arrival {
  const Step* step = nullptr;
  std::int64_t replica = 0;
  Place place;
  const Ints* barriersBefore = nullptr;  ///< By IPU of the replica, in program order.
  /// Is told the start and end of each part of the step, and for a branch whether it is taken.
  std::function<void(Cycles start, Cycles end, bool isTaken)> endPart;
};

/// Completes barriers, each IPU's in program order, and has their steps carried out.
class SyncController {
 public:
  SyncController(Run& run, Chips& chips, LinkNetwork& links, StreamCopier& copier, std::int64_t groups);

  /// `arrival` must last until its step has ended.
  void arrive(const Arrival& arrival);
  /// A tile group has come to the end of the program. After the last, the run stops.
  void leave();

  bool isWaiting(std::int64_t group) const { return waiting_[group] != nullptr; }
  bool isFinished() const { return groupsLeft_ == 0; }
  /// How many barriers an IPU of the system has been through.
  std::int64_t barriersPassed(std::int64_t ipu) const { return progress_[ipu].count; }
  void describe(Snapshot& snapshot);

 private:
  /// The barriers that one IPU has been through.
  struct Progress {
    std::int64_t count = 0;
    Cycles lastCompleted;
  };

  class Meeting final : public Order {
   public:
    explicit Meeting(SyncController& controller) : controller_(controller) {}
    void passBarrier(Cycles when) override;
    void endPart(Cycles when) override;
    void describe(Snapshot& snapshot) const;

    std::vector<const Arrival*> members;
    Cycles partStart;
    std::int64_t partsLeft = 0;  ///< Whose ends are not yet known.

   private:
    SyncController& controller_;
  };

  void tryAgain(std::int64_t group);
  void resolve();
  /// The replicas that meet at the arrival's barrier.
  Ints replicasAt(const Arrival& arrival) const;
  /// When the barrier can start; nothing while a group or an earlier barrier is still to come.
  std::optional<Cycles> earliestStart(const Arrival& arrival, const Ints& replicas) const;
  void start(const Step& step, Ints replicas);
  /// Throws if every group that is left waits for another, and says for whom.
  void checkDeadlock() const;

  Run& run_;
  Chips& chips_;
  LinkNetwork& links_;
  StreamCopier& copier_;
  std::vector<const Arrival*> waiting_;  ///< By tile group of the system.
  std::deque<Meeting> meetings_;         ///< By the first tile group of each.
  std::vector<Progress> progress_;
  /// The groups whose barriers may have become ready. They are tried in this order, whatever order they came in.
  std::set<std::int64_t> toTry_;
  bool willResolve_ = false;
  std::int64_t groupsLeft_;
  std::int64_t groupsWaiting_ = 0;
};

}  // namespace tilestep::emu
