#include "emu/machine/host_plan.h"

#include <algorithm>
#include <map>
#include <utility>

namespace tilestep::emu {
namespace {

using Copy = HostPlan::Copy;

/// Joins the copies into one box that have one pattern and lie at even steps.
class Coalescer {
 public:
  Coalescer(std::vector<StridedCopy>& patterns, std::int64_t tileStride)
      : patterns_(patterns), tileStride_(tileStride) {}

  /// Each round finds one more loop around the copies.
  void coalesce(std::vector<Copy>& copies) {
    std::ranges::sort(copies, {}, &Copy::targetOffset);
    for (std::size_t before = copies.size() + 1; copies.size() > 1 && copies.size() < before;) {
      before = copies.size();
      series_.clear();
      latestSeries_.resize(patterns_.size());
      for (const Copy& copy : copies) add(copy);
      copies.clear();
      for (const Series& series : series_) copies.push_back(joined(series));
    }
  }

 private:
  struct Series {
    Copy first;
    StridedCopy::Loop loop;
  };

  void add(const Copy& copy) {
    std::size_t& latest = latestSeries_[copy.pattern];
    if (latest < series_.size() && extend(series_[latest], copy)) return;
    latest = series_.size();
    series_.push_back({copy, {1, 0, 0}});
  }

  bool extend(Series& series, const Copy& copy) const {
    auto& [first, loop] = series;
    const bool isAlike = copy.pattern == first.pattern && copy.source == first.source &&
                         (copy.sender == Message::self) == (first.sender == Message::self);
    if (!isAlike) return false;
    const std::int64_t from = (copy.sender - first.sender) * tileStride_ + copy.sourceOffset - first.sourceOffset;
    const std::int64_t to = copy.targetOffset - first.targetOffset;
    if (loop.count == 1) loop = {1, from, to};
    if (from != loop.count * loop.sourceStride || to != loop.count * loop.targetStride) return false;
    ++loop.count;
    return true;
  }

  Copy joined(const Series& series) {
    Copy copy = series.first;
    if (series.loop.count == 1) return copy;
    const auto [entry, isNew] = known_.try_emplace({copy.pattern, series.loop}, std::ssize(patterns_));
    if (isNew) patterns_.push_back(patterns_[copy.pattern].repeated(series.loop));
    copy.pattern = entry->second;
    return copy;
  }

  std::vector<StridedCopy>& patterns_;
  std::int64_t tileStride_;
  std::vector<Series> series_;
  std::vector<std::size_t> latestSeries_;  ///< By pattern. It may be left from another box.
  std::map<std::pair<std::int32_t, StridedCopy::Loop>, std::int32_t> known_;
};

}  // namespace

HostPlan::HostPlan(const TransferPlan& plan, std::int64_t tileStride, const std::function<bool(std::int64_t)>& drops)
    : patterns(plan.patterns) {
  Coalescer coalescer(patterns, tileStride);
  std::vector<Copy> box;
  for (const Delivery& delivery : plan.deliveries) {
    box.clear();
    for (std::int64_t number = delivery.firstMessage; number < delivery.endMessage; ++number) {
      if (drops && drops(number)) continue;
      const Message& message = plan.messages[number];
      box.push_back({message.sender, message.source, message.pattern, message.sourceOffset,
                     static_cast<std::int32_t>(message.targetOffset)});
    }
    coalescer.coalesce(box);
    const auto first = static_cast<std::int32_t>(copies.size());
    copies.insert(copies.end(), box.begin(), box.end());
    for (const std::int32_t tile : delivery.listeners) {
      if (plan.isLocal || tile == delivery.listeners.front()) {
        hearings.push_back({tile, first, static_cast<std::int32_t>(copies.size())});
        continue;
      }
      images.resize(plan.messagesHeardByTile.size());
      images[tile] = {delivery.listeners.front(), static_cast<std::int32_t>(delivery.bytes.count())};
      imageBytes += delivery.bytes;
    }
  }
}

}  // namespace tilestep::emu
