#pragma once

#include <array>
#include <cstdint>

#include "ir/base/op_kind.h"
#include "ir/numerics/dtype.h"

namespace tilestep {

/// An elementwise primitive with its types fixed.
struct ElementwiseFunction {
  OpKind kind = OpKind::Add;
  DType operandType = DType::Float32;  ///< Of the last operand; Select's first is bool.
  DType resultType = DType::Float32;

  /// On `count` elements of dense arrays. The result may be one of the operands, if it is as wide.
  void apply(const std::array<const void*, 3>& operands, void* result, std::int64_t count) const;
  bool operator==(const ElementwiseFunction&) const = default;
};

/// total[i] = combiner(total[i], more[i]).
inline void combineInto(OpKind combiner, DType dtype, void* total, const void* more, std::int64_t count) {
  ElementwiseFunction{combiner, dtype, dtype}.apply({total, more}, total, count);
}

}  // namespace tilestep
