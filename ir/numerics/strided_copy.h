#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/numerics/shape.h"

namespace tilestep {

/// Writes `count` copies of an element of 1, 2, 4 or 8 bytes.
void fillElements(std::int64_t elementBytes, const std::byte* element, std::byte* target, std::int64_t count);

/// A nest of loops that copies elements between two arrays. Strides are in elements, and may be zero or negative.
class StridedCopy {
 public:
  struct Loop {
    std::int64_t count;
    std::int64_t sourceStride;
    std::int64_t targetStride;

    auto operator<=>(const Loop&) const = default;
  };

  /// The loops go from outermost to innermost.
  StridedCopy(std::int64_t elementBytes, std::span<const Loop> loops);
  StridedCopy(std::int64_t elementBytes, const Shape& counts, const Ints& sourceStrides, const Ints& targetStrides);

  void run(const std::byte* source, std::byte* target) const { copier_(loops_, runBytes_, source, target); }
  /// This copy within one more loop, whose strides are in bytes. No two trips may write the same bytes.
  StridedCopy repeated(Loop loop) const;
  /// The copy that undoes this one.
  StridedCopy reversed() const;
  /// The copy that reads the same bytes, and writes them one after another.
  StridedCopy packing() const;
  /// How many bytes it writes.
  std::int64_t bytes() const;

  /// The bytes that the copy touches, as half-open ranges of offsets from its source and from its target.
  using Range = std::pair<std::int64_t, std::int64_t>;
  std::pair<Range, Range> reach() const;
  /// The length of each piece that is contiguous on both sides.
  std::int64_t runBytes() const { return runBytes_; }
  /// The loops over those pieces, with strides in bytes.
  std::span<const Loop> loops() const { return loops_; }

 private:
  using Copier = void (*)(std::span<const Loop>, std::size_t runBytes, const std::byte* source, std::byte* target);

  void addInnermost(Loop loop);
  /// Takes a contiguous innermost loop into the runs, and chooses their copier.
  void finish();

  std::int64_t runBytes_;
  std::vector<Loop> loops_;
  Copier copier_ = nullptr;
};

}  // namespace tilestep
