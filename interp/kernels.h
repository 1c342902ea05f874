#pragma once

// One kernel for each primitive that computes a value. They take operands that passed the primitive's shape rule.

#include <optional>
#include <vector>

#include "interp/formulas.h"

namespace tilestep::interp {

/// An operand may also have a shape that broadcasts to the result's.
Tensor elementwise(OpKind kind, const std::vector<Tensor>& operands, const TensorType& result);
/// The value of the formula's last step, which has `shape`. It may overwrite an operand whose bytes no other tensor
/// has.
Tensor elementwise(const Formula& formula, std::vector<Tensor> operands, const Shape& shape);
/// As Tensor::converted, on all threads.
Tensor converted(const Tensor& x, DType dtype);

/// The elements of `x` that lie `strides` apart along the axes of `shape`.
Tensor pick(const Tensor& x, const Shape& shape, const Ints& strides);
Tensor transpose(const Tensor& x, const Ints& permutation);
Tensor slice(const Tensor& x, const Ints& starts, const Ints& sizes, const Ints& steps);
Tensor pad(const Tensor& x, const Tensor& value, const Ints& low, const Ints& interior, const Shape& result);
Tensor concat(const std::vector<Tensor>& parts, std::int64_t axis, const Shape& result);
Tensor gather(const Tensor& data, const Tensor& indices, bool strict);
/// It updates `data` in place, if no other tensor has its bytes.
Tensor scatter(Tensor data, const Tensor& indices, const Tensor& updates, std::optional<OpKind> combiner, bool strict);

/// These two sum float16 and bfloat16 in float32, or very long sums in float64, and give the sums unrounded.
Tensor dot(const Tensor& lhs, const Tensor& rhs);
Tensor conv(const Tensor& x, const Tensor& weights, const Ints& strides, const Ints& dilations, std::int64_t groups,
            const Shape& result);

/// A Dot's or Conv's result, from those sums.
Tensor finishProduct(const Op& op, const std::vector<Tensor>& operands, Tensor sums, DType result);

/// The mean over axis 0, which is kept.
Tensor meanOfRows(const Tensor& x);

/// These three sum and multiply floats in float64, and round once.
Tensor reduce(OpKind combiner, const Tensor& x, const Ints& axes);
Tensor windowReduce(OpKind combiner, const Tensor& x, const Ints& window, const Ints& strides, const Ints& dilations,
                    const Shape& result);
Tensor scan(OpKind combiner, const Tensor& x);

std::vector<Tensor> sort(const Tensor& x, bool descending);

/// Dispatches an op that has no effect and calls no graph. A collective has an operand and a result for each member.
std::vector<Tensor> compute(const Op& op, std::vector<Tensor> operands, const TensorType& result);

}  // namespace tilestep::interp
