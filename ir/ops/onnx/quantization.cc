#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::onnx {
namespace {

/// A scale or zero point in a shape that broadcasts to `x`: it is for the whole tensor, an axis or blocks of one.
Value spreadOver(const CompositeCall& call, Value x, Value parameter) {
  const std::int64_t block = call.attributes.integer("block_size", 0);
  if (parameter.elements() == 1) return reshape(parameter, {});
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 1), x.rank());
  if (block == 0) {
    expectShape("a scale or zero point for each element of the axis", parameter, {x.dim(axis)});
    return alongAxis(parameter, axis, x.rank());
  }
  Shape blocks = x.shape();
  blocks[axis] = ceilDiv(blocks[axis], positive(call, "block_size"));
  expectShape("a scale or zero point for each block", parameter, blocks);
  return sliceAxis(repeatEach(parameter, axis, block), axis, 0, x.dim(axis));
}

Value real(Value x) { return convert(x, DType::Float32); }

/// Conversion saturates by itself, except to the 4-bit and 2-bit integers.
Value saturated(Value x, DType dtype) {
  if (!isNarrow(dtype)) return convert(x, dtype);
  const int count = dtype == DType::Int4 || dtype == DType::UInt4 ? 16 : 4;
  const int least = isSigned(dtype) ? -count / 2 : 0;
  return convert(clamp(x, least, least + count - 1), dtype);
}

/// Rounds float32 `steps` to a quantised type, about `zero`.
Value quantized(Value steps, Operand zero, DType dtype, bool saturate = true) {
  if (isInteger(dtype)) return saturated(roundToEven(steps) + zero, dtype);
  // Adding a zero point of 0 would lose the sign of -0.
  if (zero.value) steps = select(equal(zero, 0), steps, steps + zero);
  return cast(steps, dtype, saturate);
}

Value quantize(const CompositeCall& call) {
  const Value x = call.input(0);
  const Value scale = spreadOver(call, x, call.input(1));
  const DType dtype = dtypeAttribute(call, "output_dtype", call.has(2) ? call.input(2).dtype() : DType::UInt8);
  if (call.has(2) && call.input(2).dtype() != dtype) {
    throw Error("output_dtype is {}, but the zero point is {}", dtype, call.input(2).dtype());
  }
  // A scale of another type than x must not narrow it.
  const bool alike = isFloat(x.dtype()) && !isNarrow(x.dtype()) && scale.dtype() == x.dtype();
  const DType precision = dtypeAttribute(call, "precision", alike ? x.dtype() : DType::Float32);
  const Value steps = real(convert(x, precision) / convert(scale, precision));
  const Operand zero = call.has(2) ? Operand(real(spreadOver(call, x, call.input(2)))) : Operand(0);
  return quantized(steps, zero, dtype, call.attributes.flag("saturate", true));
}

Value dequantize(const CompositeCall& call) {
  const Value x = call.input(0);
  const Value steps = call.has(2) ? real(x) - real(spreadOver(call, x, call.input(2))) : real(x);
  const DType scaleType = call.input(1).dtype();
  return convert(steps * real(spreadOver(call, x, call.input(1))),
                 dtypeAttribute(call, "output_dtype", isNarrow(scaleType) ? DType::Float32 : scaleType));
}

Values quantizeDynamically(const CompositeCall& call) {
  const Value x = call.input(0);
  const Value low = minimum(reduce(OpKind::Min, x, range(x.rank()), false), 0);
  const Value span = maximum(reduceMax(x, range(x.rank()), false), 0) - low;
  const Value scale = select(equal(span, 0), 1, span / 255);
  const Value zero = roundToEven(clamp(-low / scale, 0, 255));
  return {quantized(x / scale, zero, DType::UInt8), scale, convert(zero, DType::UInt8)};
}

/// An operand's scale or zero point. A vector has an element for each index of `axis`.
Value perAxis(Value parameter, Value x, std::int64_t axis) {
  if (parameter.elements() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? alongAxis(parameter, axis, x.rank()) : parameter;
}

/// An operand less its zero point, in the type in which products are summed exactly.
Value centered(const CompositeCall& call, std::int64_t operand, std::int64_t zeroPoint, std::int64_t axis) {
  const DType exact = isInteger(call.input(operand).dtype()) ? DType::Int32 : DType::Float32;
  const Value x = convert(call.input(operand), exact);
  return call.has(zeroPoint) ? x - broadcastTo(perAxis(convert(call.input(zeroPoint), exact), x, axis), x.shape()) : x;
}

Value matMulInteger(const CompositeCall& call) {
  const Value a = centered(call, 0, 2, -2);
  return matmul(a, centered(call, 1, 3, -1));
}

Value convInteger(const CompositeCall& call) {
  const Value x = centered(call, 0, 2, 1);
  return convolve(call, x, centered(call, 1, 3, 0));
}

/// The last step of QLinearMatMul and QLinearConv, whose operands 6 and 7 quantise the result.
Value requantized(const CompositeCall& call, Value sums, std::int64_t firstAxis, std::int64_t secondAxis) {
  const auto operand = [&](std::int64_t index, std::int64_t axis) {
    return perAxis(real(call.input(index)), sums, axis);
  };
  const Value scale = operand(1, firstAxis) * operand(4, secondAxis) / operand(6, firstAxis);
  return quantized(real(sums) * scale, operand(7, firstAxis), call.input(7).dtype());
}

Value quantizedMatMul(const CompositeCall& call) {
  const Value a = centered(call, 0, 2, -2);
  return requantized(call, matmul(a, centered(call, 3, 5, -1)), -2, -1);
}

Value quantizedConv(const CompositeCall& call) {
  const Value x = centered(call, 0, 2, 1);
  return requantized(call, addChannelBias(call, convolve(call, x, centered(call, 3, 5, 0)), 8), 1, 1);
}

}  // namespace

void addQuantization(OpTable& table) {
  define(table, {"QuantizeLinear", 10, "x y_scale y_zero_point", "axis block_size output_dtype precision saturate"},
         quantize);
  define(table, {"DequantizeLinear", 10, "x x_scale x_zero_point", "axis block_size output_dtype"}, dequantize);
  define(table, {"DynamicQuantizeLinear", 11, "x"}, quantizeDynamically);
  define(table, {"MatMulInteger", 10, "A B a_zero_point b_zero_point"}, matMulInteger);
  define(table, {"ConvInteger", 10, "x w x_zero_point w_zero_point", convolutionAttributes}, convInteger);
  define(table, {"QLinearMatMul", 10, "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point"},
         quantizedMatMul);
  define(table,
         {"QLinearConv", 10, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
          convolutionAttributes},
         quantizedConv);
  for (const char* const name : {"QuantizeLinear", "DequantizeLinear", "QLinearMatMul", "QLinearConv"}) {
    table.amend(name, [](Composite& op) { op.wideOperands = {1, 4, 6}; });
  }
  table.amend("DynamicQuantizeLinear", [](Composite& op) { op.wideOperands = {0}; });
}

}  // namespace tilestep::ops::onnx
