#include "emu/machine/sync_controller.h"

#include <utility>

namespace tilestep::emu {

SyncController::SyncController(const sc_core::sc_module_name& name, Run& run)
    : Server(name),
      run_(run),
      waiting_(2 * run.ipuOf(run.device.replicas, 0)),
      progress_(run.ipuOf(run.device.replicas, 0)),
      exchanges_(waiting_.size()) {
  SC_HAS_PROCESS(SyncController);
  SC_METHOD(resolve);
  sensitive << arrived_;
  dont_initialize();
}

Cycles SyncController::serve(Arrival& arrival, Cycles start) {
  const std::int64_t group = run_.groupOf(arrival.replica, arrival.place);
  waiting_[group] = &arrival;
  toTry_.insert(group);
  arrived_.notify(sc_core::SC_ZERO_TIME);
  return start;
}

void SyncController::resolve() {
  // All who arrive in this cycle are heard first, so that the order of SystemC's processes decides nothing.
  if (sc_core::sc_pending_activity_at_current_time() && !run_.fault) {
    arrived_.notify(sc_core::SC_ZERO_TIME);
    return;
  }
  run_.guard([&] {
    while (!toTry_.empty()) {
      const Arrival* const arrival = waiting_[toTry_.extract(toTry_.begin()).value()];
      if (arrival == nullptr) continue;
      const Ints replicas = replicasAt(*arrival);
      if (const std::optional<Cycles> start = earliestStart(*arrival, replicas)) {
        complete(*arrival->step, replicas, *start);
      }
    }
  });
}

Ints SyncController::replicasAt(const Arrival& arrival) const {
  const auto* const exchange = arrival.step->as<LinkExchange>();
  if (exchange == nullptr || !exchange->ring) return {arrival.replica};
  Ints replicas = range(exchange->ring->size);
  for (std::int64_t& rank : replicas) rank = exchange->ring->member(arrival.replica, rank);
  return replicas;
}

std::optional<Cycles> SyncController::earliestStart(const Arrival& arrival, const Ints& replicas) const {
  const Step& step = *arrival.step;
  Cycles start = now();
  for (const std::int64_t replica : replicas) {
    const auto isItsTurn = [&](const Arrival& member, std::int64_t ipu) {
      const Progress& progress = progress_[run_.ipuOf(replica, ipu)];
      if (progress.count == (*member.barriersBefore)[ipu]) start = std::max(start, progress.lastCompleted);
      return progress.count >= (*member.barriersBefore)[ipu];
    };
    for (const Place place : step.places) {
      const Arrival* const member = waiting_[run_.groupOf(replica, place)];
      if (member == nullptr || member->step != &step || !isItsTurn(*member, place.ipu)) return {};
    }
    // The host syncs with a whole replica, so a stream copy also waits for the other IPUs' earlier barriers.
    for (std::int64_t ipu = 0; step.is<StreamCopy>() && ipu < run_.device.ipusPerReplica; ++ipu) {
      if (!isItsTurn(arrival, ipu)) return {};
    }
  }
  return start;
}

void SyncController::complete(const Step& step, const Ints& replicas, Cycles start) {
  std::vector<Arrival*> members;
  for (const std::int64_t replica : replicas) {
    for (const Place place : step.places) {
      members.push_back(std::exchange(waiting_[run_.groupOf(replica, place)], nullptr));
    }
    for (std::int64_t group = run_.groupOf(replica, {}); group < run_.groupOf(replica + 1, {}); ++group) {
      if (waiting_[group] != nullptr) toTry_.insert(group);
    }
  }

  const Target::Sync& sync = run_.device.target.sync;
  const auto firstIpu = static_cast<int>(run_.ipuOf(replicas[0], step.places[0].ipu));
  Order order{&step, replicas};
  Cycles completed;
  if (step.is<StreamCopy>()) {
    transact(hostLinks[firstIpu], order, start);
    completed = order.times[1];
  } else if (const auto* const exchange = step.as<Exchange>()) {
    if (run_.options.clocked) {
      order.completion = &exchanges_[run_.groupOf(replicas[0], step.places[0])];
      order.completion->finish = [members, start] { release(members, {.times = {start, now()}}); };
    }
    completed = start + exchange->barrier;
    order.times = {start, transact(fabrics[firstIpu], order, start)};
  } else {
    completed = start + (step.is<Branch>() ? step.cycles : sync.externalCycles);
    order.times = {start, transact(ladder[0], order, completed)};
  }

  for (const Arrival* const member : members) {
    progress_[run_.ipuOf(member->replica, member->place.ipu)] = {(*member->barriersBefore)[member->place.ipu] + 1,
                                                                 completed};
  }
  if (order.completion == nullptr) release(members, order);
}

void SyncController::release(const std::vector<Arrival*>& members, const Order& order) {
  for (Arrival* const member : members) {
    member->times = order.times;
    member->isTaken = order.isTaken;
    member->release->notify(timeOf(order.times[1] - now()));
  }
}

std::string SyncController::describeDeadlock() const {
  std::string text = "deadlock between replicas:";
  for (const Arrival* const arrival : waiting_) {
    if (arrival == nullptr || arrival->place != arrival->step->places[0]) continue;
    text += fmt::format("\n  replica {} waits at '{}' for", arrival->replica, arrival->step->name);
    for (const std::int64_t replica : replicasAt(*arrival)) {
      const Arrival* const other = waiting_[run_.groupOf(replica, arrival->place)];
      if (other == nullptr || other->step != arrival->step) {
        text += fmt::format(" replica {}{}", replica, other == nullptr ? " (finished)" : "");
      }
    }
  }
  return text;
}

}  // namespace tilestep::emu
