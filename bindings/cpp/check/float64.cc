#include "bindings/cpp/check/float64.h"

#include <utility>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"

namespace tilestep {
namespace {

DType widened(DType dtype) { return isFloat(dtype) && !isNarrow(dtype) ? DType::Float64 : dtype; }

/// These depend on the width of their operands or results, so they keep their types and get conversions around them.
bool keepsItsTypes(OpKind kind) { return kind == OpKind::Bitcast || kind == OpKind::Constant || isEffect(kind); }

Values widenOp(Builder& builder, const Graph& old, const Op& op, Values inputs) {
  if (keepsItsTypes(op.kind)) {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = convert(inputs[i], old[op.inputs[i]].type.dtype);
    Values results = builder.primitive(op.kind, inputs, op.attributes);
    for (Value& result : results) result = convert(result, widened(result.dtype()));
    return results;
  }
  if (op.kind == OpKind::Convert) {
    const DType dtype = widened(old[op.outputs[0]].type.dtype);
    return {dtype == inputs[0].dtype() ? builder.primitive(OpKind::Reshape, inputs, {{"shape", inputs[0].shape()}})[0]
                                       : convert(inputs[0], dtype)};
  }
  Attributes attributes = op.attributes;
  if (op.kind == OpKind::Pad) attributes.set("value", attributes.tensor("value").converted(inputs[0].dtype()));
  return builder.primitive(op.kind, inputs, attributes, op.graphs);
}

}  // namespace

void widenToFloat64(Program& program) {
  for (const GraphId id : calleesFirst(program)) {
    const Graph old = std::exchange(program[id], Graph{.name = program[id].name});
    Builder builder(program, id);
    Values parameters;
    for (const ValueId parameter : old.parameters) {
      const ValueInfo& info = old[parameter];
      parameters.push_back(builder.parameter({widened(info.type.dtype), info.type.shape}, info.name));
    }
    builder.setResults(inlineGraph(builder, old, parameters, widenOp));
  }
}

}  // namespace tilestep
