#pragma once

#include <array>
#include <cstdint>
#include <deque>

namespace tilestep::traces {

/// What a tile group is doing.
enum class Activity : std::uint8_t {
  Computing,
  Exchanging,
  HostSync,  ///< The begin or the end of a stream copy.
  HostTransfer,
  NotStarted,  ///< Idle, with no compute set behind it.
  Waiting,
  WaitingForIpus,
  Finished,
};

/// Counts the cycles that an IPU's two tile groups spent in each pair of activities.
class Concurrency {
 public:
  /// The group did `activity` from where it had got to until `end`.
  void advance(bool ioTiles, Activity activity, std::int64_t end);
  /// What has happened since this was `earlier` happens `times` more times.
  void repeat(const Concurrency& earlier, std::int64_t times);

  /// Covers the time that both groups have reached.
  std::int64_t cycles(Activity ofComputeTiles, Activity ofIoTiles) const {
    return cycles_[static_cast<int>(ofComputeTiles)][static_cast<int>(ofIoTiles)];
  }

 private:
  struct Span {
    Activity activity;
    std::int64_t end;
  };
  static constexpr int activityCount = static_cast<int>(Activity::Finished) + 1;

  void extend(bool ioTiles, Activity activity, std::int64_t end);
  void settle();

  std::int64_t settledUntil_ = 0;
  std::array<std::deque<Span>, 2> unsettled_;  ///< Of the compute tiles and the IO tiles. One is always empty.
  std::array<bool, 2> inCopy_{};
  std::array<std::int64_t, 2> reached_{};
  std::array<std::array<std::int64_t, activityCount>, 2> spent_{};  ///< By each group.
  std::array<std::array<std::int64_t, activityCount>, activityCount> cycles_{};
};

}  // namespace tilestep::traces
