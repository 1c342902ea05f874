// The two halves of a spline convolution on a graph (Fey et al., "SplineCNN", 2018).

#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// The pieces of the uniform B-spline of a degree, as polynomials with the highest power first.
std::vector<std::vector<double>> splinePieces(std::int64_t degree) {
  switch (degree) {
    case 1:
      return {{-1, 1}, {1, 0}};
    case 2:
      return {{0.5, -1, 0.5}, {-1, 1, 0.5}, {0.5, 0, 0}};
    case 3:
      return {{-1. / 6, 0.5, -0.5, 1. / 6}, {0.5, -1, 0, 2. / 3}, {-0.5, 0.5, 0.5, 1. / 6}, {1. / 6, 0, 0, 0}};
    default:
      throw Error("the degree is {}, but must be 1, 2 or 3", degree);
  }
}

/// The value of each piece at the column `t`, side by side.
Value piecesAt(Value t, const std::vector<std::vector<double>>& pieces) {
  Values columns;
  for (const std::vector<double>& piece : pieces) {
    Value sum = fullLike(t, 0);
    for (const double coefficient : piece) sum = sum * t + coefficient;
    columns.push_back(sum);
  }
  return concat(columns, 1);
}

/// [E,A] and [E,B] to [E,A*B], with `minor` varying fastest.
Value outer(OpKind kind, Value major, Value minor) {
  const Value pairs = binary(kind, unsqueeze(major, -1), unsqueeze(minor, 1));
  return reshape(pairs, {major.dim(0), major.dim(1) * minor.dim(1)});
}

/// (coordinates [E,D] in [0,1], kernel sizes [D], is open [D]) to the values and the weight indices of the
/// (degree + 1)^D basis functions that are not zero at each edge.
Values splineBasis(const CompositeCall& call) {
  const std::int64_t degree = call.attributes.integer("degree");
  const auto pieces = splinePieces(degree);
  const Value coordinates = widen(inputOfRank(call, 0, 2));
  expectShape("the kernel sizes", call.input(1), {coordinates.dim(1)});
  expectShape("the flags of open splines", call.input(2), {coordinates.dim(1)});
  const Value sizes = asIndices(call.input(1), "the kernel sizes");
  const Value intervals = sizes - convert(call.input(2), DType::Int32) * static_cast<double>(degree);
  const Value knots = coordinates * convert(intervals, coordinates.dtype());

  Value basis = call.builder.fill({coordinates.dtype(), {coordinates.dim(0), 1}}, 1);
  Value indices = call.builder.fill({DType::Int32, basis.shape()}, 0);
  Value stride = call.builder.fill({DType::Int32, {1}}, 1);
  for (std::int64_t axis = 0; axis < coordinates.dim(1); ++axis) {
    const Value knot = sliceAxis(knots, 1, axis, 1);
    const Value first = floor(knot);
    const Value size = sliceAxis(sizes, 0, axis, 1);
    const Value steps = positions(call.builder, {degree + 1}, 0);
    basis = outer(OpKind::Mul, piecesAt(knot - first, pieces), basis);
    indices = outer(OpKind::Add, (convert(first, DType::Int32) + steps) % size * stride, indices);
    stride = stride * size;
  }
  return {convert(basis, call.input(0).dtype()), indices};
}

/// (features [E,I], weights [K,I,O], basis [E,S], weight indices [E,S]) to [E,O].
Value splineWeighting(const CompositeCall& call) {
  const Value features = inputOfRank(call, 0, 2);
  const Value weights = inputOfRank(call, 1, 3);
  const Value basis = inputOfRank(call, 2, 2);
  expectShape("the weight indices", call.input(3), basis.shape());
  const std::int64_t edges = features.dim(0);
  const Value terms = outer(OpKind::Mul, widen(basis), widen(features));
  const Value chosen = reshape(take(weights, call.input(3), 0), {edges, terms.dim(1), weights.dim(2)});
  return convert(reshape(dot(unsqueeze(terms, 1), widen(chosen)), {edges, weights.dim(2)}), features.dtype());
}

}  // namespace

void addSplines(OpTable& table) {
  define(table, {"ai.graphcore::SplineBasis", 1, "coordinates kernelSizes isOpen", "degree"}, splineBasis);
  define(table, {"ai.graphcore::SplineWeighting", 1, "features weights basis indices"}, splineWeighting);
}

}  // namespace tilestep::ops::graphcore
