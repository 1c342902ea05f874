#include <algorithm>
#include <cctype>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return isFloat(x.dtype()) ? x * factor : convert(convert(x, DType::Float64) * factor, x.dtype());
}

Value gemm(const CompositeCall& call) {
  const auto matrix = [&](std::int64_t operand, std::string_view transposed) {
    const Value x = operand == 0 && call.version() >= 29 ? inputOfLeastRank(call, 0, 1) : inputOfRank(call, operand, 2);
    return call.attributes.integer(transposed, 0) != 0 && x.rank() > 1 ? moveAxis(x, -1, -2) : x;
  };
  const Value a = matrix(0, "transA");
  const Value b = matrix(1, "transB");
  const double alpha = call.attributes.real("alpha", 1);
  const double beta = call.attributes.real("beta", 1);
  // As in BLAS, C is not read when beta is 0.
  Value c = call.has(2) && beta != 0 ? call.input(2) : Value{};
  const Shape leading = part(a.shape(), 0, a.rank() - 1);
  const Shape shape = joined(leading, {b.dim(1)});
  if (c && (c.dtype() != a.dtype() || c.rank() > a.rank())) {
    throw Error("cannot add {} to a product of {} and {}", c.type(), a.type(), b.type());
  }
  if (c && beta != 1) c = scaled(widen(c), beta);
  if (accumulatorOf(a.dtype()) == a.dtype()) {
    const Value y = scaled(matmul(a, b), alpha);
    return c ? y + broadcastTo(c, shape) : y;
  }
  if (c && c.rank() > 1 && a.rank() > 2) c = reshape(broadcastTo(c, shape), {product(leading), b.dim(1)});
  return reshape(matmul(reshape(a, {product(leading), a.dim(-1)}), b, {alpha, c}), shape);
}

/// Gaussian elimination with partial pivoting, one column a step.
Value determinant(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 2);
  if (x.dim(-1) != x.dim(-2)) throw Error("the matrices of {} are not square", x.type());
  const Shape batch = part(x.shape(), 0, x.rank() - 2);
  Value rest = reshape(widen(x), {product(batch), x.dim(-1), x.dim(-1)});
  // The product of the first pivots may be far outside the range that the last ones bring it back to.
  Value result = call.builder.fill({isFloat(x.dtype()) ? DType::Float64 : x.dtype(), {product(batch), 1, 1}}, 1);
  for (std::int64_t size = x.dim(-1); size > 0; --size) {
    const Value best = argExtreme(OpKind::Max, abs(sliceAxis(rest, 2, 0, 1)), 1);
    const Value isPivot = equal(positions(call.builder, rest.shape(), 1), best);
    const Value pivotRow = reduceSum(select(isPivot, rest, 0), {1});
    const Value pivot = sliceAxis(pivotRow, 2, 0, 1);
    result = result * convert(select(equal(best, 0), pivot, -pivot), result.dtype());
    if (size == 1) break;
    const Value others = sliceAxis(select(isPivot, sliceAxis(rest, 1, 0, 1), rest), 1, 1, size - 1);
    const Value factors = sliceAxis(others, 2, 0, 1) / select(equal(pivot, 0), 1, pivot);
    rest = sliceAxis(others - factors * pivotRow, 2, 1, size - 1);
  }
  return convert(reshape(result, batch), x.dtype());
}

/// A tensor with one label for each axis. The axes of an ellipsis are labelled 1, 2, ... from the last one back.
struct Term {
  Value value;
  std::string labels;

  std::int64_t axisOf(char label) const { return static_cast<std::int64_t>(labels.find(label)); }
  std::int64_t sizeOf(char label) const { return value.dim(axisOf(label)); }
};

bool contains(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// The labels of `term`, with `ellipsis` axes in place of its "...".
std::string labelsOf(std::string_view term, std::int64_t ellipsis) {
  std::string labels(term);
  const std::size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; })) {
    throw Error("'{}' is not a term of an equation: use letters and at most one ellipsis", term);
  }
  for (char label = 1; dots != std::string::npos && label <= ellipsis; ++label) labels.insert(dots, 1, label);
  return labels;
}

/// Replaces the axes of a repeated label by their diagonal.
Term withoutRepeats(Term term) {
  for (std::int64_t axis = term.value.rank() - 1; axis > 0; --axis) {
    const std::int64_t first = term.axisOf(term.labels[axis]);
    if (first == axis) continue;
    const Value x = term.value;
    if (x.dim(first) != x.dim(axis)) {
      throw Error("axes {} and {} of {} have one label but two sizes", first, axis, x.type());
    }
    const Value onDiagonal = equal(positions(x.builder(), x.shape(), first), positions(x.builder(), x.shape(), axis));
    term.value = reduceSum(select(onDiagonal, x, 0), {axis}, false);
    term.labels.erase(axis, 1);
  }
  return term;
}

/// Sums over the labels that are not in `kept`, and puts the others in its order. Sums are not rounded.
Term projected(const Term& term, const std::string& kept) {
  Ints summed;
  Term rest;
  for (const char label : term.labels) {
    if (contains(kept, label)) {
      rest.labels += label;
    } else {
      summed.push_back(term.axisOf(label));
    }
  }
  Ints order;
  std::string labels;
  for (const char label : kept) {
    if (!contains(rest.labels, label) || contains(labels, label)) continue;
    order.push_back(rest.axisOf(label));
    labels += label;
  }
  const bool adds = product(permuted(term.value.shape(), summed)) > 1;
  return {transpose(reduceSum(adds ? widen(term.value) : term.value, summed, false), order), labels};
}

/// One batched matrix product, which sums over the shared labels that are not `needed` later. Only the last is rounded.
Term contracted(Term lhs, Term rhs, const std::string& needed, bool isLast) {
  lhs = projected(lhs, needed + rhs.labels);
  rhs = projected(rhs, needed + lhs.labels);
  if (lhs.value.dtype() != rhs.value.dtype()) {
    lhs.value = widen(lhs.value);
    rhs.value = widen(rhs.value);
  }
  struct Group {
    std::string labels;
    Shape shape;
  } batch, rows, inner, columns;
  const auto add = [](Group& group, char label, std::int64_t size) {
    group.labels += label;
    group.shape.push_back(size);
  };
  for (const char label : lhs.labels) {
    if (contains(rhs.labels, label)) {
      add(contains(needed, label) ? batch : inner, label, broadcastShapes({lhs.sizeOf(label)}, {rhs.sizeOf(label)})[0]);
    } else {
      add(rows, label, lhs.sizeOf(label));
    }
  }
  for (const char label : rhs.labels) {
    if (!contains(lhs.labels, label)) add(columns, label, rhs.sizeOf(label));
  }
  const auto matrices = [&](const Term& term, const Group& first, const Group& second) {
    const Value ordered = projected(term, batch.labels + first.labels + second.labels).value;
    return reshape(broadcastTo(ordered, joined(joined(batch.shape, first.shape), second.shape)),
                   {product(batch.shape), product(first.shape), product(second.shape)});
  };
  const Value left = matrices(lhs, rows, inner);
  return {reshape(dot(left, matrices(rhs, inner, columns), {.isWide = !isLast}),
                  joined(joined(batch.shape, rows.shape), columns.shape)),
          batch.labels + rows.labels + columns.labels};
}

/// Without an arrow, the result has the ellipsis and then, in alphabetical order, the letters that appear once.
std::string implicitResult(std::string operands) {
  std::ranges::sort(operands);
  std::string result = "...";
  for (const char label : operands) {
    if (label != '.' && label != ',' && std::ranges::count(operands, label) == 1) result += label;
  }
  return result;
}

Value einsum(const CompositeCall& call) {
  std::string equation = call.attributes.text("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  if (std::ranges::count(operands, ',') + 1 != call.inputCount()) {
    throw Error("'{}' does not have one term for each of {} operands", equation, call.inputCount());
  }
  std::vector<Term> terms;
  std::int64_t widestEllipsis = 0;
  std::size_t start = 0;
  const DType dtype = call.input(0).dtype();
  for (const Value x : call.inputs()) {
    if (x.dtype() != dtype) throw Error("operands must have one dtype, but are {} and {}", dtype, x.dtype());
    const std::string text = operands.substr(start, operands.find(',', start) - start);
    start += text.size() + 1;
    const std::int64_t ellipsis = x.rank() - std::ssize(labelsOf(text, 0));
    const std::string labels = labelsOf(text, ellipsis);
    if (std::ssize(labels) != x.rank()) throw Error("the term '{}' does not fit {}", text, x.type());
    widestEllipsis = std::max(widestEllipsis, ellipsis);
    terms.push_back(withoutRepeats({x, labels}));
  }
  const std::string wanted =
      labelsOf(arrow == std::string::npos ? implicitResult(operands) : equation.substr(arrow + 2), widestEllipsis);
  Term result = terms.front();
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = wanted;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contracted(result, terms[i], needed, i + 1 == terms.size());
  }
  result = projected(result, wanted);
  if (result.labels != wanted) {
    throw Error("the result of '{}' repeats a label, or has one that no operand has", equation);
  }
  return convert(result.value, dtype);
}

}  // namespace

void addLinearAlgebra(OpTable& table) {
  define(table, {"MatMul", 1, "A B"}, [](const CompositeCall& call) { return matmul(call.input(0), call.input(1)); });
  define(table, {"Gemm", 6, "A B C", "alpha beta broadcast transA transB"}, gemm);
  for (const std::int64_t since : {7, 29}) define(table, {"Gemm", since, "A B C", "alpha beta transA transB"}, gemm);
  define(table, {"Det", 11, "X"}, determinant);
  define(table, {"Einsum", 12, "...", "equation"}, einsum);
  for (const char* const name : {"MatMul", "Gemm", "Einsum"}) {
    table.amend(name, [](Composite& op) { op.multiplies = true; });
  }
}

}  // namespace tilestep::ops::onnx
