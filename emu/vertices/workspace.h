#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "emu/device/vertex.h"

namespace tilestep::emu {

/// Host memory that stands in for a vertex's registers, and lasts as long as this object. One to a thread at a time.
class Workspace {
 public:
  Workspace();

  std::byte* take(DType dtype, std::int64_t count);
  /// `source` as `to`: itself if the types are the same.
  const std::byte* converted(DType from, const std::byte* source, DType to, std::int64_t count);
  /// `count` copies of one element.
  const std::byte* repeated(DType dtype, const std::byte* element, std::int64_t count);
  /// `source`, which has size 1 on the axes that it `repeats` along, at the size of the whole `block`.
  const std::byte* expanded(DType dtype, const std::byte* source, const std::vector<bool>& repeats, const Shape& block);

 private:
  struct Pool;
  Pool& pool_;
  std::size_t taken_ = 0;
};

/// Writes a vertex's results in their own type. From float32 to float16 it rounds stochastically, if the tile does.
void storeRounded(const VertexCall& call, DType from, const std::byte* source, DType to, std::byte* target,
                  std::int64_t count);

}  // namespace tilestep::emu
