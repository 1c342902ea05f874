#pragma once

// The numbers that ONNX gives its versions and element types.

#include <optional>

#include "ir/numerics/dtype.h"

namespace tilestep::ops {

/// The newest version of ai.onnx whose changes have been gone through.
constexpr std::int64_t newestOpset = 29;

/// The width of an element in a file, where some types are packed.
std::int64_t bitsOf(DType dtype);

/// The dtype for a value of TensorProto.DataType, if Tilestep has one.
std::optional<DType> findDType(std::int64_t onnxType);
/// The same, but throws if it has none.
DType dtypeOfOnnx(std::int64_t onnxType);
std::int64_t onnxTypeOf(DType dtype);

}  // namespace tilestep::ops
