#pragma once

#include "ir/core/builder.h"

namespace tilestep::passes {

/// A float16 factor, rounded to the IPU's float8 with three bits of mantissa, and widened again. A constant is first
/// scaled by a power of two that suits it. Other values are not, and saturate at 240.
Value roundedToFloat8(Value factor);

/// A Dot or Conv whose two operands were widened from float8, and perhaps scaled by powers of two, takes them as they
/// were. That is exact, so this changes no term of its sums. The old ops are left dead.
void narrowFloat8Products(Program& program, GraphId graph);

}  // namespace tilestep::passes
