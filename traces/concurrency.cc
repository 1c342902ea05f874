#include "traces/concurrency.h"

#include <algorithm>
#include <utility>

namespace tilestep::traces {
namespace {

/// A group is only heard from when its step ends. One that is silent for this many spans of the other group, and is
/// not inside a stream copy, is taken to be waiting: no compute set lasts that long.
constexpr std::size_t mostUnsettled = 1 << 16;

}  // namespace

void Concurrency::advance(bool ioTiles, Activity activity, std::int64_t end) {
  if (activity == Activity::HostSync) inCopy_[ioTiles] = !inCopy_[ioTiles];
  extend(ioTiles, activity, end);
}

void Concurrency::repeat(const Concurrency& earlier, std::int64_t times) {
  const auto isHeard = [&](bool ioTiles) { return reached_[ioTiles] > earlier.reached_[ioTiles]; };
  if (!isHeard(false) || !isHeard(true)) {
    // A silent group does one thing all the while, so the order of the other's activities does not matter.
    const bool ioTiles = isHeard(true);
    for (int activity = 0; activity < activityCount; ++activity) {
      const std::int64_t each = spent_[ioTiles][activity] - earlier.spent_[ioTiles][activity];
      extend(ioTiles, static_cast<Activity>(activity), reached_[ioTiles] + times * each);
    }
    return;
  }
  const auto moveOn = [times](auto& totals, const auto& before) {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += times * (totals[i] - before[i]);
  };
  const std::int64_t shift = times * (reached_[0] - earlier.reached_[0]);
  settledUntil_ += shift;
  moveOn(reached_, earlier.reached_);
  for (const bool ioTiles : {false, true}) {
    for (Span& span : unsettled_[ioTiles]) span.end += shift;
    moveOn(spent_[ioTiles], earlier.spent_[ioTiles]);
  }
  for (int activity = 0; activity < activityCount; ++activity) moveOn(cycles_[activity], earlier.cycles_[activity]);
}

void Concurrency::extend(bool ioTiles, Activity activity, std::int64_t end) {
  spent_[ioTiles][static_cast<int>(activity)] += end - std::exchange(reached_[ioTiles], end);
  std::deque<Span>& own = unsettled_[ioTiles];
  if (end <= (own.empty() ? settledUntil_ : own.back().end)) return;
  own.push_back({activity, end});
  if (own.size() > mostUnsettled && !inCopy_[!ioTiles]) {
    unsettled_[!ioTiles].push_back({Activity::Waiting, own[own.size() - mostUnsettled].end});
  }
  settle();
}

void Concurrency::settle() {
  auto& [compute, io] = unsettled_;
  while (!compute.empty() && !io.empty()) {
    const std::int64_t end = std::min(compute.front().end, io.front().end);
    cycles_[static_cast<int>(compute.front().activity)][static_cast<int>(io.front().activity)] += end - settledUntil_;
    settledUntil_ = end;
    if (compute.front().end == end) compute.pop_front();
    if (io.front().end == end) io.pop_front();
  }
}

}  // namespace tilestep::traces
