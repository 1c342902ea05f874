#include "emu/lower/planner/rooms.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tilestep::emu {
namespace {

/// The share of the free memory that each round leaves unused, against what the estimates miss: gaps, staging, code.
constexpr std::array margins{0.0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1.0};

/// Down to one of eight sizes in each doubling, so that equal ops with about the same room share a plan and its code.
Bytes coarsened(Bytes room) {
  const auto count = static_cast<std::uint64_t>(std::max(room, 0_bytes).count());
  const std::uint64_t step = std::max<std::uint64_t>(std::bit_floor(count) / 8, 1);
  return Bytes{static_cast<std::int64_t>(count / step * step)};
}

Bytes scaled(Bytes bytes, double factor) { return Bytes{static_cast<std::int64_t>(bytes.real() * factor)}; }

}  // namespace

std::optional<Bytes> Rooms::of(const Op* op) const {
  const auto room = rooms_.find(op);
  return room == rooms_.end() ? std::nullopt : std::optional(room->second);
}

std::map<const Op*, Rooms::Need> Rooms::needsOf(const DeviceProgram& device, const MemoryPressure& pressure) const {
  std::map<const Op*, Need> needs;
  for (const auto& [op, first, end] : uses_) {
    const Place place = op->context.place();
    for (StepId step = first; step < end; ++step.index) {
      if (device[step].places != std::vector{place}) continue;
      const auto [before, during] = pressure.steps[step.index];
      Need& need = needs.try_emplace(op, Need{place, before}).first->second;
      need.most = std::max(need.most, during);
    }
  }
  return needs;
}

bool Rooms::limit(const Op* op, const Need& need, Bytes usable) {
  if (need.most <= usable) return false;
  Bytes room = usable - need.before;
  const std::optional<Bytes> earlier = of(op);
  if (earlier) room = std::min(room, *earlier - (need.most - usable));
  rooms_[op] = coarsened(room);
  return rooms_[op] != earlier;
}

bool Rooms::tighten(const DeviceProgram& device) {
  const MemoryPressure pressure = pressureOf(device);
  const std::map<const Op*, Need> needs = needsOf(device, pressure);
  uses_.clear();

  const Bytes capacity = device.target.tile.memoryBytes;
  bool evensOut = false;
  for (const auto& [place, group] : pressure.groups) {
    if (group.needed <= capacity) continue;
    // No plan shrinks the tensors themselves, and none takes less than no room.
    if (group.tensors() > (capacity - group.leastCode) * group.tiles) return false;
    if (needsEvenLayouts_ && round_ > 1 && group.fixed + group.mostCarried > capacity) return false;
    evensOut = evensOut || round_ > 0 || 8 * group.unevenness > capacity - group.fixed;
  }
  const bool startsEvening = evensOut && !std::exchange(needsEvenLayouts_, true);

  for (bool isChanged = startsEvening; round_ < std::ssize(margins);) {
    const double margin = margins.at(round_++);
    for (const auto& [op, need] : needs) {
      const GroupPressure& group = pressure.groups.at(need.place);
      if (group.needed <= capacity) continue;
      const Bytes free = capacity - group.fixed + (startsEvening ? group.unevenness : 0_bytes);
      // Gaps, and the frames of callers, are taken to shrink with the buffers around them.
      const double packing = group.mostLive.real() / std::max(1.0, (group.needed - group.fixed).real());
      isChanged |= limit(op, need, scaled(free, packing * (1 - margin)));
    }
    if (isChanged) return true;
  }
  return false;
}

}  // namespace tilestep::emu
