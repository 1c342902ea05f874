// The product of a mixture of experts.

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// Tokens [M,K] times the matrices of [G,K,N] that `chosen` [M,S] names. A few tokens fetch their matrices. For more,
/// those copies would outgrow the weights, so each token meets every matrix and keeps the products that it chose.
Value chosenProducts(Value tokens, Value weights, Value chosen) {
  if (chosen.elements() < weights.dim(0)) {
    const Value rows = reshape(tokens, {tokens.dim(0), 1, 1, tokens.dim(1)});
    return pick(matmul(rows, take(weights, chosen, 0, StrayIndex::Refuse), {.isWide = true}), 2, 0);
  }
  return gather(moveAxis(matmul(tokens, weights, {.isWide = true}), 0, 1), chosen, StrayIndex::Refuse);
}

Value groupedMatMul(const CompositeCall& call) {
  const Value tokens = inputOfRank(call, 0, 2);
  const Value weights = moveAxis(inputOfRank(call, 1, 3), call.attributes.integer("transB", 0) != 0 ? 2 : 1, 1);
  const Value chosen = inputOfRank(call, 2, 2);
  expectShape("group_indices", chosen, {tokens.dim(0), chosen.dim(1)});
  Value y = chosenProducts(tokens, weights, chosen);
  if (call.has(3)) {
    expectShape("the bias", call.input(3), {weights.dim(0), weights.dim(2)});
    y = y + take(widen(call.input(3)), chosen, 0, StrayIndex::Refuse);
  }
  return convert(y, tokens.dtype());
}

}  // namespace

void addExperts(OpTable& table) {
  define(table, {"GroupedMatMul", 29, "input weights group_indices bias", "transB"}, groupedMatMul);
}

}  // namespace tilestep::ops::onnx
