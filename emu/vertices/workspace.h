#pragma once

#include <cstddef>
#include <cstdint>

#include "emu/vertices/vertex.h"

namespace tilestep::emu {

/// Host memory that stands in for a vertex's registers, and lasts as long as this object. One to a thread at a time.
class Workspace {
 public:
  Workspace();

  std::byte* take(DType dtype, std::int64_t count);
  /// `source` as `to`: itself if the types are the same.
  const std::byte* converted(DType from, const std::byte* source, DType to, std::int64_t count);

 private:
  struct Pool;
  Pool& pool_;
  std::size_t taken_ = 0;
};

/// Writes a vertex's results in their own type. From float32 to float16 it rounds stochastically, if the tile does.
void storeRounded(const VertexCall& call, DType from, const std::byte* source, DType to, std::byte* target,
                  std::int64_t count);

/// The elements that the vector unit takes in one issue. Integers and float64 have no vector instructions.
std::int64_t lanesOf(DType dtype);

/// The vectors that the busiest worker gets when `elements` are shared out.
std::int64_t vectorsPerWorker(const Target& target, DType dtype, std::int64_t elements);

}  // namespace tilestep::emu
