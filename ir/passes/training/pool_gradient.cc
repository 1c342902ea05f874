// The operand is seen as cells of one stride a side. Each cell lies in the same few windows, so their results are
// broadcast over it, and nothing is stacked or spread out among zeros.

#include "ir/passes/training/pool_gradient.h"

#include <algorithm>

#include "ir/core/emit.h"

namespace tilestep::passes {
namespace {

constexpr std::int64_t mostTaps = 27;

/// For each window, how many of its elements equal its result.
Value tiesOf(Value x, Value y, const Ints& window, const Ints& strides) {
  Value ties;
  Ints tap(window.size(), 0);
  do {
    const Value win = select(equal(slice(x, tap, y.shape(), strides), y), fullLike(y, 1), 0);
    ties = ties ? ties + win : win;
  } while (nextIndex(tap, window));
  return ties;
}

/// `values`, moved on by `delay`, as `counts` cells of `sides`. An axis with a stride becomes two.
Value asCells(Value values, const Ints& delay, const Shape& counts, const Ints& sides, const Ints& strides) {
  Ints high;
  Shape shape;
  for (const std::int64_t axis : range(values.rank())) {
    high.push_back(counts[axis] * sides[axis] - values.dim(axis) - delay[axis]);
    shape.push_back(counts[axis]);
    if (strides[axis] > 1) shape.push_back(sides[axis]);
  }
  return reshape(pad(values, delay, high), shape);
}

}  // namespace

bool isSmallExtremumWindow(const Op& op, const Shape& operand) {
  const Ints& strides = op.attributes.ints("strides");
  const auto isLong = [](std::int64_t step) { return step > 1; };
  return (op.combiner() == OpKind::Max || op.combiner() == OpKind::Min) &&
         product(op.attributes.ints("window")) <= mostTaps &&
         std::ranges::none_of(op.attributes.ints("dilations"), isLong) &&
         std::ranges::equal(strides, operand, std::less_equal{}) &&
         std::ssize(operand) + std::ranges::count_if(strides, isLong) <= maxRank;
}

Value extremumWindowGradient(const Op& op, Value x, Value y, Value g) {
  const Ints &window = op.attributes.ints("window"), &strides = op.attributes.ints("strides");
  const Ints origin(x.rank(), 0), ones(x.rank(), 1);
  Shape counts, covered, delays;
  for (const std::int64_t axis : range(x.rank())) {
    counts.push_back(ceilDiv(x.dim(axis), strides[axis]));
    covered.push_back(counts.back() * strides[axis]);
    delays.push_back(ceilDiv(window[axis], strides[axis]));
  }
  const Value cells = asCells(x, origin, counts, strides, strides), shares = g / tiesOf(x, y, window, strides);
  Value sum;
  Ints delay = origin;
  do {
    Value wins = equal(cells, asCells(y, delay, counts, ones, strides));
    // A window may end within its last cell.
    Ints reach;
    for (const std::int64_t axis : range(x.rank())) {
      reach.push_back(std::min(strides[axis], window[axis] - delay[axis] * strides[axis]));
    }
    if (reach != strides) {
      wins = wins & asCells(x.builder().fill({DType::Bool, reach}, 1), origin, ones, strides, strides);
    }
    const Value term = select(wins, asCells(shares, delay, counts, ones, strides), 0);
    sum = sum ? sum + term : term;
  } while (nextIndex(delay, delays));
  return slice(reshape(sum, covered), origin, x.shape());
}

}  // namespace tilestep::passes
