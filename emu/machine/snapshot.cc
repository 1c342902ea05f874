#include "emu/machine/snapshot.h"

#include <algorithm>
#include <utility>

namespace tilestep::emu {

std::int64_t Snapshot::repeatsAfter(const Snapshot& earlier) const {
  if (isHidden_ || state_ != earlier.state_) return 0;
  std::int64_t times = std::numeric_limits<std::int64_t>::max();
  const void* movingNest = nullptr;
  for (std::size_t i = 0; i < counters_.size(); ++i) {
    const auto& [place, value, limit, nest] = counters_[i];
    const std::int64_t gain = value - earlier.counters_[i].value;
    if (gain == 0) continue;
    if (gain < 0 || (nest != nullptr && std::exchange(movingNest, nest) == nest)) return 0;
    times = std::min(times, (limit - value) / gain);
  }
  for (std::size_t i = 0; i < races_.size(); ++i) {
    Race from = earlier.races_[i], to = races_[i];
    if (to.one - from.one == to.other - from.other) continue;
    // At unequal paces, one must stay behind the other all through each period.
    if (from.one > from.other) {
      std::swap(from.one, from.other);
      std::swap(to.one, to.other);
    }
    const std::int64_t lead = from.other - to.one - 1, closing = (to.one - from.one) - (to.other - from.other);
    if (lead < 0) return 0;
    if (closing > 0) times = std::min(times, lead / closing);
  }
  return movingNest == nullptr ? 0 : times;
}

void Snapshot::repeat(const Snapshot& earlier, std::int64_t times) const {
  const auto moveOn = [times](const auto& counters, const auto& before) {
    for (std::size_t i = 0; i < counters.size(); ++i) {
      *counters[i].place += times * (counters[i].value - before[i].value);
    }
  };
  moveOn(counters_, earlier.counters_);
  moveOn(estimates_, earlier.estimates_);
}

}  // namespace tilestep::emu
