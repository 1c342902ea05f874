#pragma once

#include <numeric>

#include "emu/device/layout.h"

namespace tilestep::emu {

/// How one axis of an operand is indexed by the loops of a nest: loop * scale + second loop * its scale + 0..halo.
struct AxisAccess {
  static constexpr std::int64_t none = -1;

  std::int64_t loop = none;
  std::int64_t scale = 1;
  std::int64_t halo = 0;
  std::int64_t secondLoop = none;
  std::int64_t secondScale = 1;

  /// The length that a block of the nest reads.
  std::int64_t reach(const Shape& block) const {
    return 1 + halo + (loop == none ? 0 : (block[loop] - 1) * scale) +
           (secondLoop == none ? 0 : (block[secondLoop] - 1) * secondScale);
  }
  std::int64_t start(const Ints& first) const {
    return (loop == none ? 0 : first[loop] * scale) + (secondLoop == none ? 0 : first[secondLoop] * secondScale);
  }
  auto operator<=>(const AxisAccess&) const = default;
};

/// Which box of an operand each block of a loop nest reads.
struct Access {
  std::vector<AxisAccess> axes;

  /// Axis i is indexed by loops[i] alone.
  static Access byLoops(const Ints& loops) {
    Access access;
    for (const std::int64_t loop : loops) access.axes.push_back({.loop = loop});
    return access;
  }

  bool uses(std::int64_t loop) const {
    for (const AxisAccess& axis : axes) {
      if (axis.loop == loop || axis.secondLoop == loop) return true;
    }
    return false;
  }

  std::int64_t elements(const Shape& block) const {
    std::int64_t count = 1;
    for (const AxisAccess& axis : axes) count *= axis.reach(block);
    return count;
  }

  /// On average, how many unbroken runs a box is in, if the operand is held in blocks of size `held`.
  double runs(const Shape& block, const Shape& shape, const Shape& held) const {
    double count = 1;
    bool isUnbroken = true;
    for (std::size_t i = axes.size(); i-- > 0;) {
      const std::int64_t length = axes[i].reach(block), step = length - axes[i].halo;
      const std::int64_t overhang =
          held[i] == shape[i] ? 0 : std::max<std::int64_t>(length - std::gcd(step, held[i]), 0);
      count *=
          isUnbroken ? 1 + static_cast<double>(overhang) / static_cast<double>(held[i]) : static_cast<double>(length);
      isUnbroken = isUnbroken && length == held[i];
    }
    return count;
  }

  auto operator<=>(const Access&) const = default;
};

}  // namespace tilestep::emu
