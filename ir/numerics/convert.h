#pragma once

#include <cstdint>
#include <span>

#include "ir/numerics/dtype.h"

namespace tilestep {

constexpr float largestFloat16 = 65504;

/// The Convert primitive on `count` elements. A float too large for its new type becomes infinity, or else NaN, or
/// else the largest value, whichever that type has. Narrow integers wrap around.
void convertElements(DType from, const void* source, DType to, void* target, std::int64_t count);

/// Whether any finite value is larger in size than `limit`.
bool anyFiniteBeyond(std::span<const float> values, float limit);

}  // namespace tilestep
