// Gated linear units: an activation of one operand, times the other.

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// The operator has the attributes of its activation.
void defineGated(OpTable& table, const Signature& signature, const std::string& activation) {
  define(table, signature, [activation](const CompositeCall& call) {
    const Value a = call.input(0);
    const Value b = call.input(1);
    if (a.type() != b.type()) throw Error("A and B must have one type, but are {} and {}", a.type(), b.type());
    const Value gate = call.builder.composite(activation, call.version(), {widen(a)}, call.attributes).front();
    return convert(gate * widen(b), a.dtype());
  });
}

}  // namespace

void addGated(OpTable& table) {
  defineGated(table, {"SwiGLU", 28, "A B", "alpha"}, "Swish");
  defineGated(table, {"GeGLU", 29, "A B", "approximate"}, "Gelu");
}

}  // namespace tilestep::ops::onnx
