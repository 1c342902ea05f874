#pragma once

#include <functional>
#include <vector>

#include "emu/device/transfer.h"

namespace tilestep::emu {

/// The messages of a transfer plan, as few copies for the host to make. Messages to one box that differ by even steps
/// become one copy, which reads and writes the very bytes that they do.
struct HostPlan {
  /// `tileStride` is from one tile's memory to the next. Messages that `drops` picks by their number are left out.
  HostPlan(const TransferPlan& plan, std::int64_t tileStride, const std::function<bool(std::int64_t)>& drops = {});

  /// As a Message, with the place of its first bytes.
  struct Copy {
    std::int32_t sender;
    std::int32_t source;
    std::int32_t pattern;
    std::int32_t sourceOffset;
    std::int32_t targetOffset;
  };
  /// A tile that makes a range of `copies` into its box.
  struct Hearing {
    std::int32_t tile;
    std::int32_t firstCopy;
    std::int32_t endCopy;
  };
  /// Every listener to a multicast hears the same words, so the others' boxes are images of the first's.
  struct Image {
    std::int32_t original = 0;
    std::int32_t bytes = 0;
  };

  std::vector<StridedCopy> patterns;
  std::vector<Copy> copies;
  std::vector<Hearing> hearings;
  std::vector<Image> images;  ///< By tile; empty if nothing is multicast.
  Bytes imageBytes;           ///< Of all the tiles.
};

}  // namespace tilestep::emu
