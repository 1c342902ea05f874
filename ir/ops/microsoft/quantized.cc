// Operators on 8-bit tensors. Products sum integers, and the others work on the floats that those stand for.

#include "ir/ops/microsoft/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::microsoft {
namespace {

constexpr const char* poolAttributes = "auto_pad ceil_mode kernel_shape pads strides";

/// By the scale at one operand and the zero point after it, which may be omitted.
Value quantized(const CompositeCall& call, Value y, std::int64_t scale, DType dtype) {
  const Value zero = call.has(scale + 1) ? call.input(scale + 1) : call.builder.scalar(dtype, 0);
  return standard(call, "QuantizeLinear", {y, call.input(scale), zero});
}

Value real(const CompositeCall& call, std::int64_t operand) {
  return dequantized(call, operand, operand + 1, operand + 2);
}

/// Runs an op that wants its channels second on a tensor that may have them last.
Value channelsSecond(Value x, bool areLast, const std::function<Value(Value)>& op) {
  return areLast ? moveAxis(op(moveAxis(x, -1, 1)), 1, -1) : op(x);
}

void defineUnary(OpTable& table, const std::string& name, std::string attributes) {
  define(table,
         {"com.microsoft::QLinear" + name, 1, "X x_scale x_zero_point y_scale y_zero_point", std::move(attributes)},
         [name](const CompositeCall& call) {
           // The opset says what Softmax's axis means, and keeps ReduceMean's axes an attribute.
           const Value y = channelsSecond(real(call, 0), call.attributes.flag("channels_last"), [&](Value x) {
             Attributes own = attributesBut(call, {"channels_last", "opset"});
             if (name == "Softmax") own.set("axis", own.integer("axis", -1));
             return call.builder.composite(name, call.attributes.integer("opset", 13), {x}, own).front();
           });
           return quantized(call, y, 3, call.input(0).dtype());
         });
}

void defineBinary(OpTable& table, const std::string& name, OpKind kind) {
  define(table,
         {"com.microsoft::QLinear" + name, 1, "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point"},
         [kind](const CompositeCall& call) {
           const Value a = real(call, 0);
           return quantized(call, binary(kind, a, real(call, 3)), 6, call.input(0).dtype());
         });
}

Value where(const CompositeCall& call) {
  const Value x = real(call, 1);
  return quantized(call, select(call.input(0), x, real(call, 4)), 7, call.input(1).dtype());
}

Value concatenate(const CompositeCall& call) {
  Values parts;
  for (std::int64_t operand = 2; operand < call.inputCount(); operand += 3) {
    parts.push_back(quantized(call, real(call, operand), 0, call.input(operand).dtype()));
  }
  return concat(parts, call.attributes.integer("axis"));
}

Value gemm(const CompositeCall& call) {
  const auto matrix = [&](std::int64_t operand, std::string_view flag) {
    return moveAxis(inputOfRank(call, operand, 2), 0, call.attributes.flag(flag) ? 1 : 0);
  };
  Value sums =
      standard(call, "MatMulInteger", {matrix(0, "transA"), matrix(3, "transB"), optional(call, 2), optional(call, 5)});
  if (call.has(6)) sums = sums + call.input(6);
  const Value y =
      convert(sums, DType::Float32) * scaledBy(call.input(1) * call.input(4), call.attributes.real("alpha", 1));
  return call.has(7) ? quantized(call, y, 7, call.input(0).dtype()) : y;
}

/// `factors` are as MatMulInteger takes them.
Value floatProduct(const CompositeCall& call, const Values& factors, Value lhsScale, Value rhsScale,
                   std::int64_t bias) {
  const Value sums = convert(standard(call, "MatMulInteger", factors), DType::Float32);
  return convert(plusOptional(call, sums * (widen(lhsScale) * widen(rhsScale)), bias), rhsScale.dtype());
}

Value integersToFloat(const CompositeCall& call) {
  return floatProduct(call, {call.input(0), call.input(1), optional(call, 4), optional(call, 5)}, call.input(2),
                      call.input(3), 6);
}

Value dynamicProduct(const CompositeCall& call) {
  const Values a = standardResults(call, "DynamicQuantizeLinear", {widen(call.input(0))}, {}, 3);
  return floatProduct(call, {a[0], call.input(1), a[2], optional(call, 3)}, a[1], call.input(2), 4);
}

Value convolution(const CompositeCall& call) {
  return channelsSecond(call.input(0), call.attributes.flag("channels_last"), [&](Value x) {
    Values operands = call.inputs();
    operands[0] = x;
    return standard(call, "QLinearConv", operands, attributesBut(call, {"channels_last"}));
  });
}

}  // namespace

void addQuantized(OpTable& table) {
  for (const std::string name : {"QuantizeLinear", "DequantizeLinear"}) {
    define(table, {"com.microsoft::" + name, 1, "x scale zero_point", "axis"}, [name](const CompositeCall& call) {
      return standard(call, name, {call.input(0), call.input(1), optional(call, 2)}, call.attributes);
    });
  }
  defineUnary(table, "AveragePool", std::string(poolAttributes) + " channels_last count_include_pad");
  defineUnary(table, "GlobalAveragePool", "channels_last");
  defineUnary(table, "LeakyRelu", "alpha");
  defineUnary(table, "ReduceMean", "axes keepdims");
  defineUnary(table, "Sigmoid", "");
  defineUnary(table, "Softmax", "axis opset");
  defineBinary(table, "Add", OpKind::Add);
  defineBinary(table, "Mul", OpKind::Mul);
  define(table,
         {"com.microsoft::QLinearWhere", 1,
          "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point"},
         where);
  define(table, {"com.microsoft::QLinearConcat", 1, "Y_scale Y_zero_point ...", "axis"}, concatenate);
  define(table,
         {"com.microsoft::QLinearConv", 1, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
          std::string(onnx::convolutionAttributes) + " channels_last"},
         convolution);
  define(table, {"com.microsoft::NhwcMaxPool", 1, "x", std::string(poolAttributes) + " dilations"},
         [](const CompositeCall& call) {
           return channelsSecond(call.input(0), true,
                                 [&](Value x) { return standard(call, "MaxPool", {x}, call.attributes); });
         });
  define(table,
         {"com.microsoft::QGemm", 1, "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point",
          "alpha transA transB"},
         gemm);
  define(table, {"com.microsoft::MatMulIntegerToFloat", 1, "A B a_scale b_scale a_zero_point b_zero_point bias"},
         integersToFloat);
  define(table, {"com.microsoft::DynamicQuantizeMatMul", 1, "A B b_scale b_zero_point bias"}, dynamicProduct);

  // All the floats that these take are scales.
  constexpr std::size_t mostOperands = 256;
  for (const auto& [name, definitions] : table.all()) {
    if (!name.starts_with("com.microsoft::QLinear") && name != "com.microsoft::QGemm") continue;
    table.amend(name, [](Composite& op) {
      for (std::size_t operand = 0; operand < mostOperands; ++operand) op.wideOperands.push_back(operand);
    });
  }
  for (const std::string name : {"QuantizeLinear", "DequantizeLinear"}) {
    table.amend("com.microsoft::" + name, [](Composite& op) { op.wideOperands = {1}; });
  }
  for (const std::string name : {"MatMulIntegerToFloat", "DynamicQuantizeMatMul"}) {
    table.amend("com.microsoft::" + name, [](Composite& op) { op.wideOperands = {2, 3}; });
  }
}

}  // namespace tilestep::ops::microsoft
