#pragma once

// What each elementwise primitive means for one element of a native type.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ir/base/op_kind.h"

namespace tilestep::scalar {

/// The type in which arithmetic on T wraps around rather than overflows.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>;

template <class T>
T add(T lhs, T rhs) {
  return static_cast<T>(static_cast<Wrapping<T>>(lhs) + static_cast<Wrapping<T>>(rhs));
}

template <class T>
T subtract(T lhs, T rhs) {
  return static_cast<T>(static_cast<Wrapping<T>>(lhs) - static_cast<Wrapping<T>>(rhs));
}

template <class T>
T multiply(T lhs, T rhs) {
  return static_cast<T>(static_cast<Wrapping<T>>(lhs) * static_cast<Wrapping<T>>(rhs));
}

template <class T>
T negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
bool isNegative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
bool isNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
T absolute(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return isNegative(x) ? negate(x) : x;
}

template <class T>
T sign(T x) {
  if (x > 0) return 1;
  return isNegative(x) ? negate(T{1}) : x;
}

template <class T>
T divide(T lhs, T rhs) {
  if constexpr (std::is_integral_v<T>) {
    if (rhs == 0) return 0;
    if (isNegative(rhs) && negate(rhs) == 1) return negate(lhs);  // The lowest value divided by -1 would trap.
  }
  return static_cast<T>(lhs / rhs);
}

template <class T>
T remainder(T lhs, T rhs) {
  if constexpr (std::is_floating_point_v<T>) return std::fmod(lhs, rhs);
  return rhs == 0 ? T{0} : subtract(lhs, multiply(divide(lhs, rhs), rhs));
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  } else {
    // A negative power truncates to 0, unless the base is 1 or -1.
    if (isNegative(exponent) && absolute(base) != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits /= 2) {
      if (bits % 2 != 0) result = multiply(result, base);
      base = multiply(base, base);
    }
    return result;
  }
}

template <class T>
T maximum(T lhs, T rhs) {
  const T greater = lhs > rhs ? lhs : rhs;  // Apart from the test for NaN, so that loops of this have no branch.
  return isNan(lhs) ? lhs : greater;
}

template <class T>
T minimum(T lhs, T rhs) {
  const T lesser = lhs < rhs ? lhs : rhs;
  return isNan(lhs) ? lhs : lesser;
}

template <class T>
bool isShiftCount(T count) {
  return !isNegative(count) && static_cast<std::uint64_t>(count) < 8 * sizeof(T);
}

template <class T>
T shiftLeft(T x, T count) {
  return isShiftCount(count) ? static_cast<T>(static_cast<Wrapping<T>>(x) << count) : T{0};
}

template <class T>
T shiftRight(T x, T count) {
  if (isShiftCount(count)) return static_cast<T>(x >> count);
  return isNegative(x) ? negate(T{1}) : T{0};
}

/// Output `counter` of a SplitMix64 generator (Steele, Lea and Flood, 2014) whose state is the mixed key.
inline std::uint32_t randomBits(std::uint32_t counter, std::uint32_t key0, std::uint32_t key1) {
  constexpr std::uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  const auto mix = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
    return bits ^ bits >> 31U;
  };
  return mix(mix(std::uint64_t{key0} << 32U | key1) + (counter + std::uint64_t{1}) * goldenRatio) >> 32U;
}

/// Calls `visit` with the function of Add, Mul, Max, Min, And or Or.
template <class T, class Visitor>
void visitCombiner(OpKind kind, const Visitor& visit) {
  if (kind == OpKind::Add) visit([](T a, T b) { return add(a, b); });
  if (kind == OpKind::Mul) visit([](T a, T b) { return multiply(a, b); });
  if (kind == OpKind::Max) visit([](T a, T b) { return maximum(a, b); });
  if (kind == OpKind::Min) visit([](T a, T b) { return minimum(a, b); });
  if constexpr (std::is_integral_v<T>) {
    if (kind == OpKind::And) visit([](T a, T b) -> T { return a & b; });
    if (kind == OpKind::Or) visit([](T a, T b) -> T { return a | b; });
  }
}

}  // namespace tilestep::scalar
