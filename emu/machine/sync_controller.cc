#include "emu/machine/sync_controller.h"

#include <algorithm>
#include <utility>

#include "emu/device/consignments.h"

namespace tilestep::emu {

SyncController::SyncController(Run& run, Chips& chips, LinkNetwork& links, StreamCopier& copier, std::int64_t groups)
    : run_(run),
      chips_(chips),
      links_(links),
      copier_(copier),
      waiting_(2 * run.ipus()),
      progress_(run.ipus()),
      groupsLeft_(groups) {
  while (meetings_.size() < waiting_.size()) meetings_.emplace_back(*this);
}

void SyncController::arrive(const Arrival& arrival) {
  const std::int64_t group = run_.groupOf(arrival.replica, arrival.place);
  waiting_[group] = &arrival;
  ++groupsWaiting_;
  tryAgain(group);
}

void SyncController::leave() {
  // A user's module may have processes that never rest.
  if (--groupsLeft_ == 0) sc_core::sc_pause();
  if (!willResolve_) checkDeadlock();
}

void SyncController::tryAgain(std::int64_t group) {
  toTry_.insert(group);
  if (!std::exchange(willResolve_, true)) run_.agenda.add({run_.now(), Agenda::Phase::Barriers}, [this] { resolve(); });
}

void SyncController::resolve() {
  while (!toTry_.empty()) {
    const std::int64_t group = toTry_.extract(toTry_.begin()).value();
    const Arrival* const arrival = waiting_[group];
    if (arrival == nullptr) continue;
    Ints replicas = replicasAt(*arrival);
    const std::optional<Cycles> earliest = earliestStart(*arrival, replicas);
    if (earliest == run_.now()) {
      start(*arrival->step, std::move(replicas));
    } else if (earliest) {
      run_.agenda.add({*earliest}, [this, group] { tryAgain(group); });
    }
  }
  willResolve_ = false;
  checkDeadlock();
}

Ints SyncController::replicasAt(const Arrival& arrival) const {
  const auto* const exchange = arrival.step->as<LinkExchange>();
  return exchange == nullptr ? Ints{arrival.replica} : emu::replicasAt(*exchange, arrival.replica);
}

std::optional<Cycles> SyncController::earliestStart(const Arrival& arrival, const Ints& replicas) const {
  const Step& step = *arrival.step;
  Cycles start = run_.now();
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

void SyncController::start(const Step& step, Ints replicas) {
  Meeting& meeting = meetings_[run_.groupOf(replicas[0], step.places[0])];
  meeting.step = &step;
  meeting.replicas = std::move(replicas);
  meeting.partStart = run_.now();
  meeting.partsLeft = step.profileStepCount();
  meeting.members.clear();
  for (const std::int64_t replica : meeting.replicas) {
    for (const Place place : step.places) {
      meeting.members.push_back(std::exchange(waiting_[run_.groupOf(replica, place)], nullptr));
    }
  }
  groupsWaiting_ -= std::ssize(meeting.members);

  if (step.is<Exchange>()) {
    chips_.exchange(meeting);
  } else if (step.is<StreamCopy>()) {
    copier_.start(meeting);
  } else if (step.is<LinkExchange>()) {
    links_.start(meeting);
  } else {
    meeting.isTaken =
        copyToHost(run_.device, step.as<Branch>()->condition, run_.memoryOf(meeting.replicas[0])).item() != 0;
    chips_.announceBranch(meeting, [&meeting](Cycles end) {
      meeting.passBarrier(end);
      meeting.endPart(end);
    });
  }
}

void SyncController::Meeting::passBarrier(Cycles when) {
  const Run& run = controller_.run_;
  for (const Arrival* const member : members) {
    const std::int64_t ipu = member->place.ipu;
    controller_.progress_[run.ipuOf(member->replica, ipu)] = {(*member->barriersBefore)[ipu] + 1, when};
  }
  for (const std::int64_t replica : replicas) {
    for (std::int64_t group = run.groupOf(replica, {}); group < run.groupOf(replica + 1, {}); ++group) {
      if (controller_.isWaiting(group)) controller_.tryAgain(group);
    }
  }
}

void SyncController::Meeting::endPart(Cycles when) {
  for (const Arrival* const member : members) member->endPart(partStart, when, isTaken);
  partStart = when;
  --partsLeft;
}

void SyncController::Meeting::describe(Snapshot& snapshot) const {
  snapshot.note(partsLeft);
  if (partsLeft == 0) return;
  const Agenda& agenda = controller_.run_.agenda;
  snapshot.noteIdentity(step);
  snapshot.noteTime(partStart);
  snapshot.note(completion.left());
  agenda.describeRank(snapshot, rank);
  snapshot.note(std::ssize(cargo));
  for (const Cargo& each : cargo) {
    agenda.describeRank(snapshot, each.shipment.rank);
    snapshot.note(static_cast<std::int64_t>(each.shipment.hop));
    snapshot.noteDeadline(each.shipment.lastByteAt);
  }
}

void SyncController::describe(Snapshot& snapshot) {
  for (const Arrival* const arrival : waiting_) snapshot.noteIdentity(arrival);
  for (const Meeting& meeting : meetings_) meeting.describe(snapshot);
  for (Progress& progress : progress_) {
    snapshot.count(progress.count);
    snapshot.noteDeadline(progress.lastCompleted);
  }
}

void SyncController::checkDeadlock() const {
  if (groupsLeft_ == 0 || groupsWaiting_ < groupsLeft_) return;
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
  throw Error("{}", text);
}

}  // namespace tilestep::emu
