// Activations, and the products that have taken in an activation, a factor or a transpose.

#include "ir/ops/microsoft/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::microsoft {
namespace {

Value gelu(const CompositeCall& call, const char* approximation) {
  const Value x = call.has(1) ? plusOptional(call, call.input(0), 1) : call.input(0);
  return convert(standard(call, "Gelu", {x}, {{"approximate", approximation}}), call.input(0).dtype());
}

Value quickGelu(const CompositeCall& call) {
  const Value x = widen(call.input(0));
  return convert(x * sigmoid(scaledBy(x, call.attributes.real("alpha", 1.702F))), call.input(0).dtype());
}

Value fusedConv(const CompositeCall& call) {
  Value y = standard(call, "Conv", {call.input(0), call.input(1), optional(call, 2)},
                     attributesBut(call, {"activation", "activation_params"}));
  if (call.has(3)) y = y + call.input(3);
  const std::string activation =
      choice(call, "activation", {"", "Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "HardSigmoid", "Clip"});
  const std::vector<double> given = call.attributes.reals("activation_params", {});
  const std::size_t wanted = activation == "LeakyRelu"                             ? 1
                             : activation == "HardSigmoid" || activation == "Clip" ? 2
                                                                                   : 0;
  if (given.size() < wanted) throw Error("{} takes {} activation_params, not {}", activation, wanted, given.size());
  if (activation == "Clip") return clamp(y, given[0], given[1]);
  Attributes parameters;
  for (std::size_t i = 0; i < wanted; ++i) parameters.set(i == 0 ? "alpha" : "beta", given[i]);
  return activation.empty() ? y : standard(call, activation, {y}, parameters);
}

Value fusedGemm(const CompositeCall& call) {
  const Value y =
      standard(call, "Gemm", {call.input(0), call.input(1), optional(call, 2)},
               attributesBut(call, {"activation", "activation_alpha", "activation_beta", "activation_gamma"}));
  const std::string activation = choice(call, "activation",
                                        {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Selu",
                                         "Softplus", "Softsign", "ThresholdedRelu"});
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (call.attributes.has("activation_" + name)) parameters.set(name, call.attributes.real("activation_" + name));
  }
  return activation.empty() ? y : standard(call, activation, {y}, parameters);
}

Value fusedMatMul(const CompositeCall& call) {
  const auto factor = [&](std::int64_t operand, const std::string& letter) {
    Value x = call.input(operand);
    if (call.attributes.flag("transBatch" + letter)) x = moveAxis(inputOfLeastRank(call, operand, 3), 0, -2);
    return call.attributes.flag("trans" + letter) && x.rank() > 1 ? moveAxis(x, -1, -2) : x;
  };
  const Value a = factor(0, "A");
  return matmul(a, factor(1, "B"), {.scale = call.attributes.real("alpha", 1)});
}

}  // namespace

void addFused(OpTable& table) {
  define(table, {"com.microsoft::Gelu", 1, "X"}, [](const CompositeCall& call) { return gelu(call, "none"); });
  define(table, {"com.microsoft::BiasGelu", 1, "A B"}, [](const CompositeCall& call) { return gelu(call, "none"); });
  define(table, {"com.microsoft::FastGelu", 1, "X bias"}, [](const CompositeCall& call) { return gelu(call, "tanh"); });
  define(table, {"com.microsoft::QuickGelu", 1, "X", "alpha"}, quickGelu);
  define(table,
         {"com.microsoft::FusedConv", 1, "X W B Z",
          std::string(onnx::convolutionAttributes) + " activation activation_params"},
         fusedConv);
  define(table,
         {"com.microsoft::FusedGemm", 1, "A B C",
          "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
         fusedGemm);
  define(table, {"com.microsoft::FusedMatMul", 1, "A B", "alpha transA transB transBatchA transBatchB"}, fusedMatMul);
  for (const std::string name : {"Conv", "Gemm", "MatMul"}) {
    table.amend("com.microsoft::Fused" + name, [](Composite& op) { op.multiplies = true; });
  }
}

}  // namespace tilestep::ops::microsoft
