#include "emu/machine/tile_group.h"

#include <utility>

namespace tilestep::emu {

TileGroup::TileGroup(const sc_core::sc_module_name& name, Run& run, Chips& chips, SyncController& sync,
                     SteadyState& steady, std::int64_t replica, Place place, StepId entry)
    : sc_module(name),
      run_(run),
      chips_(chips),
      sync_(sync),
      steady_(steady),
      replica_(replica),
      place_(place),
      ipu_(run.ipuOf(replica, place.ipu)),
      barriersBefore_(run.device.ipusPerReplica),
      stepsInAll_(run.device[entry].stepCount),
      arrival_{nullptr, replica, place, &barriersBefore_,
               [this](Cycles start, Cycles end, bool isTaken) { endPart(start, end, isTaken); }} {
  enter(run.device[entry]);
  SC_HAS_PROCESS(TileGroup);
  SC_METHOD(advance);
  sensitive << partEnded_;
}

void TileGroup::advance() {
  run_.faults.guard([&] {
    for (; !parts_.empty() && Cycles{parts_.front().end} == run_.now(); parts_.pop_front()) {
      traces::Event& part = parts_.front();
      part.start += run_.skipped.count();
      part.end += run_.skipped.count();
      lastEnd_ = Cycles{part.end};
      for (traces::Recorder* const recorder : run_.recorders) recorder->record(part);
    }
    if (!parts_.empty()) {
      partEnded_.notify(run_.time.until(Cycles{parts_.front().end}));
      return;
    }
    if (current_ != nullptr && partsKnown_ < current_->profileStepCount()) return;
    if (current_ != nullptr) leaveStep();
    // Probes take no time.
    while ((current_ = nextStep()) != nullptr && current_->is<Probe>()) show(*current_);
    if (current_ == nullptr) {
      sync_.leave();
    } else {
      begin(*current_);
    }
  });
}

void TileGroup::begin(const Step& step) {
  reportProgress();
  partsKnown_ = 0;
  if (step.steersControl) ++steeringSteps_;
  if (step.isBarrier()) {
    arrival_.step = &step;
    sync_.arrive(arrival_);
    return;
  }
  chips_.compute(step, replica_, [this, start = run_.now()](Cycles end) { endPart(start, end); });
  run_.backlogs[ipu_].add(step);
}

void TileGroup::endPart(Cycles start, Cycles end, bool isTaken) {
  parts_.push_back(
      {current_->profileStep + partsKnown_++, ipu_, place_.tileSet == TileSet::Io, start.count(), end.count()});
  isTaken_ = isTaken;
  if (parts_.size() == 1) partEnded_.notify(run_.time.until(end));
}

const Step* TileGroup::nextStep() {
  while (!cursors_.empty()) {
    Cursor& cursor = cursors_.back();
    if (cursor.next == cursor.end) {
      cursors_.pop_back();
      continue;
    }
    const std::int64_t child = cursor.step->is<Repeat>() ? 0 : cursor.next;
    const Step& step = run_.device[cursor.step->children[child]];
    ++cursor.next;
    if (cursor.step->is<Repeat>()) steady_.noteTrip(this, *cursor.step, cursor.end - cursor.next);
    if (!step.groups[groupIndex(place_)]) {
      // The others' barriers still count, since barriers complete in program order.
      for (std::size_t ipu = 0; ipu < barriersBefore_.size(); ++ipu) barriersBefore_[ipu] += step.barriersByIpu[ipu];
      stepsPassed_ += step.stepCount;
    } else if (step.places.empty()) {
      enter(step);
    } else {
      ++stepsPassed_;
      return &step;
    }
  }
  return nullptr;
}

void TileGroup::enter(const Step& step) {
  const auto* const repeat = step.as<Repeat>();
  cursors_.push_back({&step, 0, repeat != nullptr ? repeat->trips : std::ssize(step.children)});
}

void TileGroup::show(const Step& step) {
  if (!run_.carriesData(step) || !run_.hooks.observe) return;
  const Probe& probe = *step.as<Probe>();
  run_.hooks.observe(probe.id, replica_, copyToHost(run_.device, probe.value, run_.memoryOf(replica_)));
}

void TileGroup::leaveStep() {
  const Step& step = *current_;
  if (!step.isBarrier()) return;
  std::int64_t previous = -1;
  for (const Place place : step.places) {
    if (std::exchange(previous, place.ipu) != place.ipu) ++barriersBefore_[place.ipu];
  }
  if (step.is<Branch>()) {
    const std::int64_t arm = isTaken_ ? 0 : 1;
    stepsPassed_ += run_.device[step.children[1 - arm]].stepCount;
    cursors_.push_back({&step, arm, arm + 1});
  }
}

void TileGroup::describe(Snapshot& snapshot) {
  snapshot.noteIdentity(current_);
  if (current_ == nullptr) return;
  // A snapshot leaves out tile memory, so no period may write to what steers control.
  snapshot.note(steeringSteps_);
  snapshot.note(std::ssize(cursors_));
  for (Cursor& cursor : cursors_) {
    snapshot.noteIdentity(cursor.step);
    if (cursor.step->is<Repeat>()) {
      snapshot.countTrips(cursor.next, cursor.end, this);
    } else {
      snapshot.note(cursor.next);
    }
  }
  snapshot.note(partsKnown_);
  snapshot.note(current_->is<Branch>() && partsKnown_ > 0 && isTaken_ ? 1 : 0);
  snapshot.note(std::ssize(parts_));
  for (const traces::Event& part : parts_) {
    snapshot.noteTime(Cycles{part.start});
    snapshot.noteTime(Cycles{part.end});
  }
  for (const std::int64_t ipu : range(std::ssize(barriersBefore_))) {
    snapshot.count(barriersBefore_[ipu]);
    snapshot.compare(barriersBefore_[ipu], sync_.barriersPassed(run_.ipuOf(replica_, ipu)));
  }
  snapshot.count(stepsPassed_);
}

void TileGroup::reportProgress() {
  // Any group may be the only one at work, so each reports; the share shown is the furthest of them.
  run_.shareDone = std::max(run_.shareDone, stepsPassed_ / stepsInAll_);
  constexpr std::int64_t timingOnlyInterval = 256;
  if (run_.hooks.progress &&
      (!run_.options.timingOnly || run_.options.clocked || ++run_.stepsBegun % timingOnlyInterval == 0)) {
    run_.hooks.progress(run_.shareDone);
  }
}

}  // namespace tilestep::emu
