#include "ir/passes/training/gradient_terms.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "ir/core/emit.h"

namespace tilestep::passes {
namespace {

using Kind = GradientTerm::Kind;
using Terms = std::vector<GradientTerm>;

auto timeOf(const OpContext& context) { return std::pair(context.stage, context.annotations.executionPhase); }

class TermFinder {
 public:
  TermFinder(Insertion& body, std::int64_t ipu, TermSearch search) : body_(body), ipu_(ipu), search_(search) {}

  Terms termsOf(ValueId id, const Op& user) {
    const Op* const op = body_.flow.producerOf(id);
    const bool isHere = op != nullptr && op->context.phase == Phase::Backward && op->context.place().ipu == ipu_;
    const GradientTerm whole{body_.builder.value(id), op != nullptr ? op : &user, (isHere ? *op : user).context};
    if (!isHere || body_.flow.consumersOf(id).size() > 1) return {whole};
    Terms terms;
    if (op->kind == OpKind::Add) terms = ofSum(*op);
    if (op->kind == OpKind::Reshape || op->kind == OpKind::Transpose || op->kind == OpKind::Convert) {
      terms = ofView(*op);
    }
    if (op->kind == OpKind::Concat && search_.findsSlices && op->context.annotations.serialization) terms = ofJoin(*op);
    if (op->kind == OpKind::Scatter && search_.findsRows) terms = ofScatter(*op);
    return terms.empty() ? Terms{whole} : terms;
  }

 private:
  Terms ofSum(const Op& op) {
    Terms terms = termsOf(op.inputs[0], op);
    std::ranges::move(termsOf(op.inputs[1], op), std::back_inserter(terms));
    const bool areAlike = terms.size() == 2 && terms[0].kind == Kind::Whole && terms[1].kind == Kind::Whole &&
                          timeOf(terms[0].context) == timeOf(terms[1].context);
    return areAlike && !search_.splitsEverySum ? Terms{} : std::move(terms);
  }

  Terms ofView(const Op& op) {
    const TensorType &from = body_.old[op.inputs[0]].type, &to = body_.old[op.outputs[0]].type;
    Terms terms = termsOf(op.inputs[0], op);
    for (GradientTerm& term : terms) {
      Shape shape = to.shape;
      if (term.kind != Kind::Whole && op.kind != OpKind::Convert) {
        const std::optional<std::int64_t> axis = axisAfterView(body_.old, op, term.axis);
        if (!axis || to.shape[*axis] != from.shape[term.axis]) return {};
        shape[*axis] = term.value.dim(term.axis);
        term.axis = *axis;
      }
      body_.after(*term.after).context = term.context;
      term.value = op.kind == OpKind::Reshape ? reshape(term.value, shape)
                                              : body_.builder.primitive(op.kind, {term.value}, op.attributes)[0];
    }
    return terms;
  }

  Terms ofJoin(const Op& op) {
    const std::int64_t axis = op.attributes.integer("axis");
    Terms terms;
    for (std::int64_t start = 0; const ValueId part : op.inputs) {
      terms.push_back({body_.builder.value(part), body_.flow.producerOf(part), op.context, Kind::Slice, axis, start});
      start += body_.old[part].type.shape[axis];
    }
    return terms;
  }

  /// The gradient of a gather adds its rows to zeros.
  Terms ofScatter(const Op& op) {
    const Op* const data = body_.flow.producerOf(op.inputs[0]);
    const TensorType& type = body_.old[op.outputs[0]].type;
    const bool addsToZeros = op.attributes.has("combiner") && op.combiner() == OpKind::Add && data != nullptr &&
                             data->kind == OpKind::Constant &&
                             data->attributes.tensor("value") == Tensor::zeros({type.dtype, {}});
    if (!addsToZeros || type.shape[0] != 1) return {};
    return {{body_.builder.value(op.inputs[2]), &op, op.context, Kind::Rows, 1, 0, body_.builder.value(op.inputs[1])}};
  }

  Insertion& body_;
  std::int64_t ipu_;
  TermSearch search_;
};

}  // namespace

Terms termsOf(Insertion& body, const Op& naming, std::int64_t ipu, TermSearch search) {
  Terms terms = TermFinder(body, ipu, search).termsOf(naming.inputs[0], naming);
  const auto first = std::ranges::find(terms, Kind::Slice, &GradientTerm::kind);
  const auto isCutAlike = [&](const GradientTerm& term) {
    return term.kind != Kind::Slice || (term.axis == first->axis && term.value.shape() == first->value.shape());
  };
  if (std::ranges::all_of(terms, isCutAlike)) return terms;
  search.findsSlices = false;
  return termsOf(body, naming, ipu, search);
}

}  // namespace tilestep::passes
