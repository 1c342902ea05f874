#include "emu/machine/steady_state.h"

#include <utility>

namespace tilestep::emu {
namespace {

/// A skip costs about as much as one visit to every step of the program, so it must save this many.
constexpr std::int64_t leastGain = 16;
/// What a recorder holds lags behind the machine by up to a period, so it is only steady after this many.
constexpr std::int64_t settlingPeriods = 2;

}  // namespace

SteadyState::SteadyState(Run& run, std::function<void(Snapshot&)> describe)
    : run_(run), describe_(std::move(describe)), maySkip_(run.options.timingOnly && !run.options.clocked) {}

void SteadyState::noteTrip(const void* group, const Step& loop, std::int64_t tripsLeft) {
  if (!maySkip_) return;
  const double stepsLeft = tripsLeft * run_.device[loop.children[0]].stepCount;
  const bool isLong = tripsLeft >= leastGain && stepsLeft >= leastGain * std::ssize(run_.device.steps);
  auto entry = watches_.find(&loop);
  if (entry == watches_.end() && isLong) entry = watches_.emplace(&loop, Watch{.group = group}).first;
  if (entry == watches_.end() || entry->second.group != group) return;
  if (!isLong) {
    watches_.erase(entry);
  } else if (!std::exchange(entry->second.isDue, true)) {
    run_.agenda.add({run_.now(), Agenda::Phase::Settled}, [this, &loop] { look(loop); });
  }
}

void SteadyState::look(const Step& loop) {
  const auto entry = watches_.find(&loop);
  if (entry == watches_.end() || !std::exchange(entry->second.isDue, false)) return;
  Watch& watch = entry->second;
  Snapshot now(run_.now());
  describe_(now);
  if (const std::int64_t times = watch.earlier ? now.repeatsAfter(*watch.earlier) : 0; times == 0) {
    if (++watch.tripsSince < watch.longestPeriod) return;
    watch.longestPeriod *= 2;
    watch.periodsInARow = 0;
  } else if (++watch.periodsInARow > settlingPeriods) {
    skip(watch, now, times);
    watches_.erase(entry);
    return;
  }
  watch.earlier = std::move(now);
  watch.skippedEarlier = run_.skipped;
  watch.tripsSince = 0;
  watch.repeaters.clear();
  if (watch.periodsInARow < settlingPeriods) return;
  for (traces::Recorder* const recorder : run_.recorders) {
    if (!watch.repeaters.emplace_back(recorder->beginPeriod())) maySkip_ = false;
  }
  if (!maySkip_) watches_.clear();
}

void SteadyState::skip(const Watch& watch, const Snapshot& now, std::int64_t times) {
  const Cycles period = now.now() - watch.earlier->now() + run_.skipped - watch.skippedEarlier;
  run_.time.checkReachable((run_.now() + run_.skipped).count() + static_cast<double>(times) * period.count());
  run_.skipped += times * period;
  now.repeat(*watch.earlier, times);
  for (const traces::Recorder::Repeater& repeat : watch.repeaters) repeat(times);
}

}  // namespace tilestep::emu
