#pragma once

#include <string_view>

#include "ir/core/composite.h"

namespace tilestep::ops::onnx {

/// How a convolution or a pool slides over the spatial axes, which are those after batch and channel.
struct Window {
  Shape kernel;
  Ints strides;
  Ints dilations;
  Ints low;   ///< Padding before each axis...
  Ints high;  ///< ...and after it.

  /// Reads `strides`, `dilations` and `pads`.
  static Window read(const CompositeCall& call, Shape kernel);
  /// Also resolves `auto_pad` for an input of shape `input`.
  static Window over(const CompositeCall& call, Shape kernel, const Shape& input);

  std::int64_t rank() const { return std::ssize(kernel); }
  /// The length of input that the dilated kernel spans.
  std::int64_t extent(std::int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The spatial shape of the result. Throws if the kernel is larger than the padded input.
  Shape stepsOver(const Shape& spatial) const;
  /// Shares `total` padding between both ends of an axis; an odd one goes to the end unless `oddFirst`.
  void spread(std::int64_t axis, std::int64_t total, bool oddFirst);

  Value padded(Value x, const Tensor& value) const;
};

/// Conv's meaning, for the operators that share its attributes.
Value convolve(const CompositeCall& call, Value x, Value weights);
/// Adds an operand, if it is given, with one element for each channel, to sums that are not yet rounded.
Value addChannelBias(const CompositeCall& call, Value y, std::int64_t operand);

inline constexpr const char* convolutionAttributes = "auto_pad dilations group kernel_shape pads strides";

}  // namespace tilestep::ops::onnx
