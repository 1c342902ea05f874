#include "ir/numerics/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "ir/numerics/scalar_types.h"
#include "ir/numerics/simd_kernels.h"

namespace tilestep {
namespace {

using Loop = StridedCopy::Loop;

/// A run of exactly Width bytes, or of up to twice that as two moves which may overlap. Most runs are so short that a
/// call to memcpy would cost more than the copy. A Width of 0 is for any length.
template <std::size_t Width, bool IsExact>
void copyRun(std::size_t bytes, const std::byte* source, std::byte* target) {
  std::memcpy(target, source, Width == 0 ? bytes : Width);
  if constexpr (!IsExact) std::memcpy(target + bytes - Width, source + bytes - Width, Width);
}

template <std::size_t Width, bool IsExact>
void copyOnce(std::span<const Loop> /*none*/, std::size_t bytes, const std::byte* source, std::byte* target) {
  copyRun<Width, IsExact>(bytes, source, target);
}

/// Windows take every other element so often that it is worth vectors.
TILESTEP_FOR_EACH_VECTOR_WIDTH
void copyEveryOtherWord(const std::byte* source, std::byte* target, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(target + 4 * i, source + 8 * i, 4);
}

/// Writes each of `count` elements `times` times over, as when a figure for each channel is spread over its positions.
TILESTEP_FOR_EACH_VECTOR_WIDTH
void repeatEach(std::int64_t elementBytes, const std::byte* source, std::byte* target, std::int64_t count,
                std::int64_t times) {
  visitWidth(elementBytes, [=]<class Bits> {
    // Whole groups are written, and the next element's overwrite what is too much.
    constexpr std::int64_t group = 64 / sizeof(Bits);
    const std::int64_t end = count * times;
    for (std::int64_t i = 0; i < count; ++i) {
      Bits bits;
      std::memcpy(&bits, source + i * sizeof bits, sizeof bits);
      const auto fill = [&](std::int64_t first, std::int64_t length) {
        for (std::int64_t j = 0; j < length; ++j) std::memcpy(target + (first + j) * sizeof bits, &bits, sizeof bits);
      };
      std::int64_t next = i * times;
      for (; next < (i + 1) * times && next + group <= end; next += group) fill(next, group);
      if (next < (i + 1) * times) fill(next, (i + 1) * times - next);
    }
  });
}

template <std::size_t Width, bool IsExact>
[[gnu::noinline]] void copyNest(std::span<const Loop> loops, std::size_t bytes, const std::byte* source,
                                std::byte* target) {
  const Loop outer = loops.size() > 1 ? loops.front() : Loop{1, 0, 0}, inner = loops.back();
  const bool isDense = IsExact && Width > 0 && Width <= 8 && inner.targetStride == Width;
  if (isDense && loops.size() == 2 && inner.sourceStride == 0 &&
      outer == Loop{outer.count, Width, inner.count * inner.targetStride}) {
    repeatEach(Width, source, target, outer.count, inner.count);
    return;
  }
  const bool isRow = isDense && inner.count >= 12;
  for (std::int64_t i = 0; i < outer.count; ++i, source += outer.sourceStride, target += outer.targetStride) {
    if (loops.size() > 2) {
      copyNest<Width, IsExact>(loops.subspan(1), bytes, source, target);
    } else if (isRow && inner.sourceStride == 0) {
      fillElements(Width, source, target, inner.count);
    } else if (isRow && Width == 4 && inner.sourceStride == 8) {
      copyEveryOtherWord(source, target, inner.count);
    } else {
#pragma GCC unroll 4
      for (std::int64_t j = 0; j < inner.count; ++j) {
        copyRun<Width, IsExact>(bytes, source + j * inner.sourceStride, target + j * inner.targetStride);
      }
    }
  }
}

/// The copier for the widest power of two that fits in a run.
template <std::size_t Width = 1>
auto copierFor(std::size_t bytes, bool hasLoops) {
  constexpr std::size_t widest = 64;
  if (bytes == Width) return hasLoops ? copyNest<Width, true> : copyOnce<Width, true>;
  if (bytes < 2 * Width) return hasLoops ? copyNest<Width, false> : copyOnce<Width, false>;
  if constexpr (Width < widest) {
    return copierFor<2 * Width>(bytes, hasLoops);
  } else {
    return hasLoops ? copyNest<0, true> : copyOnce<0, true>;
  }
}

}  // namespace

TILESTEP_FOR_EACH_VECTOR_WIDTH
void fillElements(std::int64_t elementBytes, const std::byte* element, std::byte* target, std::int64_t count) {
  visitWidth(elementBytes, [=]<class Bits> {
    Bits bits;
    std::memcpy(&bits, element, sizeof bits);
    // The last group overlaps the one before, so that no element is left for a loop of its own.
    constexpr std::int64_t group = 64 / sizeof bits;
    const auto fill = [&](std::int64_t first, std::int64_t length) {
      for (std::int64_t i = 0; i < length; ++i) std::memcpy(target + (first + i) * sizeof bits, &bits, sizeof bits);
    };
    if (count < group) return fill(0, count);
    for (std::int64_t first = 0; first < count; first += group) fill(std::min(first, count - group), group);
  });
}

StridedCopy::StridedCopy(std::int64_t elementBytes, std::span<const Loop> loops) : runBytes_(elementBytes) {
  loops_.reserve(loops.size());
  for (const Loop& loop : loops) addInnermost(loop);
  finish();
}

StridedCopy::StridedCopy(std::int64_t elementBytes, const Shape& counts, const Ints& sourceStrides,
                         const Ints& targetStrides)
    : runBytes_(elementBytes) {
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    addInnermost({counts[axis], sourceStrides[axis], targetStrides[axis]});
  }
  finish();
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

void StridedCopy::finish() {
  if (!loops_.empty() && loops_.back().sourceStride == runBytes_ && loops_.back().targetStride == runBytes_) {
    runBytes_ *= loops_.back().count;
    loops_.pop_back();
  }
  copier_ = runBytes_ == 0 ? Copier{[](std::span<const Loop>, std::size_t, const std::byte*, std::byte*) {}}
                           : copierFor(runBytes_, !loops_.empty());
}

StridedCopy StridedCopy::repeated(Loop loop) const {
  std::vector<Loop> loops = loops_;
  // A short loop is slow as the innermost.
  constexpr std::int64_t fewTrips = 8;
  const bool goesInside = !loops.empty() && loops.back().count < std::min(loop.count, fewTrips);
  loops.insert(goesInside ? loops.end() : loops.begin(), loop);
  loops.push_back({runBytes_, 1, 1});
  return {1, loops};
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
