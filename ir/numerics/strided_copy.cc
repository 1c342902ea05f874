#include "ir/numerics/strided_copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace tilestep {
namespace {

using Loop = StridedCopy::Loop;

/// Copies runs of between Width and 2 * Width bytes as two moves of a fixed size, which may overlap. Most runs are
/// so short that a call to memcpy would cost more than the copy.
template <std::size_t Width>
void copyShortRuns(Loop loop, std::size_t bytes, const std::byte* source, std::byte* target) {
  const std::size_t tail = bytes - Width;
  if (tail == 0 && loop.sourceStride == 0 && loop.targetStride == Width) {
    std::array<std::byte, Width> element;
    std::memcpy(element.data(), source, Width);
    for (std::int64_t i = 0; i < loop.count; ++i) std::memcpy(target + i * Width, element.data(), Width);
    return;
  }
  for (std::int64_t i = 0; i < loop.count; ++i, source += loop.sourceStride, target += loop.targetStride) {
    std::memcpy(target, source, Width);
    if (tail != 0) std::memcpy(target + tail, source + tail, Width);
  }
}

void copyLongRuns(Loop loop, std::size_t bytes, const std::byte* source, std::byte* target) {
  for (std::int64_t i = 0; i < loop.count; ++i) {
    std::memcpy(target + i * loop.targetStride, source + i * loop.sourceStride, bytes);
  }
}

using CopyRuns = void (*)(Loop, std::size_t, const std::byte*, std::byte*);

CopyRuns copierFor(std::size_t bytes) {
  constexpr std::array<CopyRuns, 6> shortCopiers{copyShortRuns<1>, copyShortRuns<2>,  copyShortRuns<4>,
                                                 copyShortRuns<8>, copyShortRuns<16>, copyShortRuns<32>};
  const std::size_t magnitude = std::bit_width(bytes) - 1;
  return magnitude < shortCopiers.size() ? shortCopiers[magnitude] : copyLongRuns;
}

void copyNest(std::span<const Loop> loops, CopyRuns copyRuns, std::size_t bytes, const std::byte* source,
              std::byte* target) {
  const Loop& outer = loops.front();
  if (loops.size() == 1) {
    copyRuns(outer, bytes, source, target);
    return;
  }
  for (std::int64_t i = 0; i < outer.count; ++i) {
    copyNest(loops.subspan(1), copyRuns, bytes, source + i * outer.sourceStride, target + i * outer.targetStride);
  }
}

}  // namespace

StridedCopy::StridedCopy(std::int64_t elementBytes, std::span<const Loop> loops) : runBytes_(elementBytes) {
  for (const Loop& loop : loops) addInnermost(loop);
  absorbContiguousLoop();
}

StridedCopy::StridedCopy(std::int64_t elementBytes, const Shape& counts, const Ints& sourceStrides,
                         const Ints& targetStrides)
    : runBytes_(elementBytes) {
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    addInnermost({counts[axis], sourceStrides[axis], targetStrides[axis]});
  }
  absorbContiguousLoop();
}

void StridedCopy::addInnermost(Loop loop) {
  if (loop.count == 1) return;
  loop.sourceStride *= runBytes_;
  loop.targetStride *= runBytes_;
  if (!loops_.empty() && loops_.back().sourceStride == loop.count * loop.sourceStride &&
      loops_.back().targetStride == loop.count * loop.targetStride) {
    loop.count *= loops_.back().count;
    loops_.pop_back();
  }
  loops_.push_back(loop);
}

void StridedCopy::absorbContiguousLoop() {
  if (loops_.empty() || loops_.back().sourceStride != runBytes_ || loops_.back().targetStride != runBytes_) return;
  runBytes_ *= loops_.back().count;
  loops_.pop_back();
}

void StridedCopy::run(const std::byte* source, std::byte* target) const {
  if (runBytes_ == 0) return;
  if (loops_.empty()) {
    std::memcpy(target, source, runBytes_);
  } else {
    copyNest(loops_, copierFor(runBytes_), runBytes_, source, target);
  }
}

StridedCopy StridedCopy::packing() const {
  StridedCopy copy = *this;
  std::int64_t pitch = runBytes_;
  for (auto loop = copy.loops_.rbegin(); loop != copy.loops_.rend(); pitch *= loop++->count) loop->targetStride = pitch;
  return copy;
}

std::int64_t StridedCopy::bytes() const {
  std::int64_t total = runBytes_;
  for (const Loop& loop : loops_) total *= loop.count;
  return total;
}

StridedCopy StridedCopy::reversed() const {
  StridedCopy copy = *this;
  for (Loop& loop : copy.loops_) std::swap(loop.sourceStride, loop.targetStride);
  return copy;
}

std::pair<StridedCopy::Range, StridedCopy::Range> StridedCopy::reach() const {
  Range source{0, runBytes_}, target = source;
  for (const Loop& loop : loops_) {
    (loop.sourceStride < 0 ? source.first : source.second) += (loop.count - 1) * loop.sourceStride;
    (loop.targetStride < 0 ? target.first : target.second) += (loop.count - 1) * loop.targetStride;
  }
  return {source, target};
}

}  // namespace tilestep
