#pragma once

#include <cstdint>

#include "ir/numerics/dtype.h"

namespace tilestep {

/// The bits of `value` in a float type narrower than float32, rounded to nearest even. Exact but slow.
std::uint16_t encodeMinifloat(DType dtype, double value);
double decodeMinifloat(DType dtype, std::uint16_t bits);

}  // namespace tilestep
