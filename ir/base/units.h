#pragma once

#include <fmt/format.h>

#include <compare>
#include <concepts>
#include <cstdint>

namespace tilestep {

/// A whole number of some unit. It adds to and compares with its own kind alone, and scales by plain numbers.
template <class Unit>
class Quantity {
 public:
  constexpr Quantity() = default;
  constexpr explicit Quantity(std::int64_t count) : count_(count) {}

  constexpr std::int64_t count() const { return count_; }
  /// For estimates and rates.
  constexpr double real() const { return static_cast<double>(count_); }

  constexpr auto operator<=>(const Quantity&) const = default;

  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }

  friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity{a.count_ + b.count_}; }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity{a.count_ - b.count_}; }
  friend constexpr Quantity operator*(Quantity a, std::integral auto times) {
    return Quantity{a.count_ * static_cast<std::int64_t>(times)};
  }
  friend constexpr Quantity operator*(std::integral auto times, Quantity a) { return a * times; }
  /// One of `parts` equal shares, rounded down.
  friend constexpr Quantity operator/(Quantity a, std::integral auto parts) {
    return Quantity{a.count_ / static_cast<std::int64_t>(parts)};
  }

  /// How many pieces of `piece` it takes to cover `whole`.
  friend constexpr std::int64_t ceilDiv(Quantity whole, Quantity piece) {
    return (whole.count_ + piece.count_ - 1) / piece.count_;
  }
  friend constexpr Quantity roundUp(Quantity value, Quantity multiple) { return ceilDiv(value, multiple) * multiple; }

 private:
  std::int64_t count_ = 0;
};

/// Time, in ticks of the tile clock.
using Cycles = Quantity<struct CycleUnit>;
/// A size in memory or on a wire, or an address.
using Bytes = Quantity<struct ByteUnit>;

constexpr Cycles operator""_cycles(unsigned long long count) { return Cycles{static_cast<std::int64_t>(count)}; }
constexpr Bytes operator""_bytes(unsigned long long count) { return Bytes{static_cast<std::int64_t>(count)}; }
constexpr Bytes operator""_KiB(unsigned long long count) { return count * 1024_bytes; }

/// How long `payload` takes on a path that moves `perCycle` in each cycle.
constexpr Cycles cyclesToMove(Bytes payload, Bytes perCycle) { return Cycles{ceilDiv(payload, perCycle)}; }

}  // namespace tilestep

/// The bare number.
template <class Unit>
struct fmt::formatter<tilestep::Quantity<Unit>> : fmt::formatter<std::int64_t> {
  auto format(tilestep::Quantity<Unit> quantity, format_context& context) const {
    return formatter<std::int64_t>::format(quantity.count(), context);
  }
};
