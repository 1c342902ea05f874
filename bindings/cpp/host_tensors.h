#pragma once

// The arrays that users give and get, as opposed to the micro-batches that a model computes on.

#include <string>

#include "tilestep/session.h"

namespace tilestep {

/// The dimensions that host arrays have in front of the model's own.
Shape leadingDimensions(const SessionOptions& options);

/// The type of one micro-batch of `array`. Throws unless it starts with `leading`.
TensorType itemTypeOf(const std::string& name, const TensorType& array, const Shape& leading);

/// The type of a host array of such items. Throws if this computer could not hold it.
TensorType arrayTypeOf(const std::string& name, const TensorType& item, const Shape& leading);

/// A copy, so that it may be kept after the caller has changed or freed the array.
Tensor itemOf(const Tensor& array, const TensorType& item, std::int64_t index);

/// `inputs` in the dtypes that the model declares. Floats are rounded; any other change of a value is an error, as is
/// a name that the model does not have.
Tensors convertInputs(const onnx::Model& model, const Tensors& inputs);

/// The same on every platform, but for the rounding of the C library's functions.
Tensor randomInput(const std::string& name, const TensorType& type, std::uint64_t seed);

}  // namespace tilestep
