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

  // For a gang, each of these arrays has one tile's elements after another's.
  /// An input that has `count` elements on each tile.
  const std::byte* input(const VertexCall& call, std::size_t index, DType dtype, std::int64_t count);
  /// An input that has size 1 on the axes that it `repeats` along, at the size of the whole `block`.
  const std::byte* input(const VertexCall& call, std::size_t index, DType dtype, const std::vector<bool>& repeats,
                         std::span<const std::int64_t> block);
  /// Where to make the output, of `count` elements on each tile. It is then given to `storeOutput`.
  std::byte* output(const VertexCall& call, DType dtype, std::int64_t count);
  /// Rounds `values` as `storeRounded` does, and gives each tile its `count` of them, unless they are there already.
  void storeOutput(const VertexCall& call, DType from, const std::byte* values, DType to, std::int64_t count);

 private:
  struct Pool;
  Pool& pool_;
  std::size_t taken_ = 0;
};

/// Writes `count` results for each tile of the call in their own type. From float32 to float16 it rounds
/// stochastically, if the tile does.
void storeRounded(const VertexCall& call, DType from, const std::byte* source, DType to, std::byte* target,
                  std::int64_t count);

/// Adds float32 `terms`, which it spoils, to one tile's float32 `sums`, and rounds those to float16 as storeRounded
/// would.
void addAsFloat16(const VertexCall& call, std::byte* sums, std::byte* terms, std::int64_t count);

}  // namespace tilestep::emu
