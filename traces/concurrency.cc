#include "traces/concurrency.h"

#include <algorithm>

namespace tilestep::traces {
namespace {

/// A group is only heard from when its step ends. One that is silent for this many spans of the other group, and is
/// not inside a stream copy, is taken to be waiting: no compute set lasts that long.
constexpr std::size_t mostUnsettled = 1 << 16;

}  // namespace

void Concurrency::advance(bool ioTiles, Activity activity, std::int64_t end) {
  std::deque<Span>& own = unsettled_[ioTiles];
  if (activity == Activity::HostSync) inCopy_[ioTiles] = !inCopy_[ioTiles];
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
