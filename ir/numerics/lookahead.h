#pragma once

#include <cstddef>
#include <cstdint>

namespace tilestep {

/// Memory that the host will need next. A kernel with much arithmetic has it fetched a line at a time between its
/// terms, when the wait costs nothing; asked for all at once, it takes as long as using it would. No result depends on
/// this.
class Lookahead {
 public:
  struct Range {
    const std::byte* first;
    const std::byte* end;
  };
  /// Addresses at even steps.
  struct Trail {
    const std::byte* next = nullptr;
    std::int64_t step = 0;

    [[gnu::always_inline]] void fetch() {
      __builtin_prefetch(next);
      next += step;
    }
  };

  Lookahead() = default;
  /// It uses the ranges up.
  Lookahead(Range* first, Range* end) : next_(first), end_(end) {}

  /// For a loop of `trips` trips. With nothing left to fetch, it stays at `cached`.
  [[gnu::always_inline]] Trail take(std::int64_t trips, const void* cached) {
    constexpr std::int64_t line = 64;
    if (next_ == end_) return {static_cast<const std::byte*>(cached)};
    const std::byte* const first = next_->first;
    if (const std::int64_t left = next_->end - first; left <= trips * line) {
      ++next_;
      return {first, static_cast<std::uint32_t>(left) / static_cast<std::uint32_t>(trips)};
    }
    next_->first += trips * line;
    return {first, line};
  }

 private:
  Range* next_ = nullptr;
  Range* end_ = nullptr;
};

}  // namespace tilestep
