#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

// The shapes of these operators' results follow from the contents of their operands, so they are worked out while
// the program is built.

Ints nonZeroOffsets(const Tensor& x) {
  const std::vector<double> values = x.toDoubles();
  Ints offsets;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) offsets.push_back(i);
  }
  return offsets;
}

Value nonZero(const CompositeCall& call) {
  const Tensor x = call.constant(0);
  const Ints offsets = nonZeroOffsets(x);
  const Ints strides = stridesOf(x.shape());
  Ints indices;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    for (const std::int64_t offset : offsets) indices.push_back(offset / strides[axis] % x.shape()[axis]);
  }
  return call.builder.constant(Tensor::fromInts({DType::Int64, {x.rank(), std::ssize(offsets)}}, indices));
}

Value compress(const CompositeCall& call) {
  const Value x = call.input(0);
  return takeKnown(call.attributes.has("axis") ? x : reshape(x, {x.elements()}), nonZeroOffsets(call.constant(1)),
                   call.attributes.integer("axis", 0));
}

/// Orders any dtype exactly, with NaN last and equal to itself.
using SortKey = std::pair<double, std::int64_t>;

std::vector<SortKey> sortKeysOf(const Tensor& x) {
  const std::vector<double> values = x.toDoubles();
  const Ints exact = isFloat(x.dtype()) ? Ints(values.size(), 0) : x.toInts();
  std::vector<SortKey> keys;
  for (std::size_t i = 0; i < values.size(); ++i) {
    keys.push_back(std::isnan(values[i]) ? SortKey{std::numeric_limits<double>::infinity(), 1}
                                         : SortKey{values[i], exact[i]});
  }
  return keys;
}

Values unique(const CompositeCall& call) {
  Tensor x = call.constant(0);
  if (!call.attributes.has("axis")) x = x.reshaped({x.elements()});
  const std::int64_t axis = normalizeAxis(call.attributes.integer("axis", 0), x.rank());
  const std::int64_t size = x.shape()[axis];
  const std::int64_t stride = stridesOf(x.shape())[axis];
  checkTableSize({size});
  const std::vector<SortKey> keys = sortKeysOf(x);
  std::vector<std::vector<SortKey>> slices(size);
  for (std::int64_t i = 0; i < x.elements(); ++i) slices[i / stride % size].push_back(keys[i]);

  std::map<std::vector<SortKey>, Ints> occurrences;
  for (std::int64_t i = 0; i < size; ++i) occurrences[slices[i]].push_back(i);
  std::vector<Ints> groups;
  for (auto& [slice, indices] : occurrences) groups.push_back(std::move(indices));
  if (!call.attributes.flag("sorted", true)) std::ranges::sort(groups);
  Ints firsts;
  Ints inverse(size);
  Ints counts;
  for (const Ints& group : groups) {
    for (const std::int64_t index : group) inverse[index] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  Builder& builder = call.builder;
  return {takeKnown(builder.constant(x), firsts, axis), integers(builder, firsts), integers(builder, inverse),
          integers(builder, counts)};
}

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  /// From two opposite corners, or from a centre and a size.
  static Box of(std::span<const float> numbers, bool centred) {
    Box box{};
    for (const int axis : {0, 1}) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      box.low[axis] = centred ? first - second / 2 : std::min(first, second);
      box.high[axis] = centred ? first + second / 2 : std::max(first, second);
    }
    return box;
  }
  float area() const { return std::max(high[0] - low[0], 0.0F) * std::max(high[1] - low[1], 0.0F); }
};

float intersectionOverUnion(const Box& a, const Box& b) {
  const float shared = Box{{std::max(a.low[0], b.low[0]), std::max(a.low[1], b.low[1])},
                           {std::min(a.high[0], b.high[0]), std::min(a.high[1], b.high[1])}}
                           .area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

Value nonMaxSuppression(const CompositeCall& call) {
  const Tensor boxes = call.constant(0).converted(DType::Float32);
  const Tensor scores = call.constant(1).converted(DType::Float32);
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.shape()[0], scores.shape()[2], 4}) {
    throw Error("boxes {} and scores {} must be [batch, box, 4] and [batch, class, box]", boxes.type(), scores.type());
  }
  const std::int64_t most = call.has(2) ? constantInteger(call, 2) : 0;
  const double overlapLimit = call.has(3) ? call.constant(3).item() : 0;
  const double scoreLimit = call.has(4) ? call.constant(4).item() : -std::numeric_limits<double>::infinity();
  const bool centred = call.attributes.flag("center_point_box");
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t count = scores.shape()[2];
  Ints selected;
  for (std::int64_t row = 0; row * count < scores.elements(); ++row) {
    const std::int64_t batch = row / classes;
    const std::span<const float> score = scores.as<float>().subspan(row * count, count);
    Ints candidates = range(count);
    std::erase_if(candidates, [&](std::int64_t i) { return std::isnan(score[i]) || score[i] <= scoreLimit; });
    std::ranges::stable_sort(candidates, [&](std::int64_t a, std::int64_t b) { return score[a] > score[b]; });
    std::vector<Box> kept;
    for (const std::int64_t index : candidates) {
      if (std::ssize(kept) >= most) break;
      const Box box = Box::of(boxes.as<float>().subspan(4 * (batch * count + index), 4), centred);
      if (std::ranges::any_of(kept,
                              [&](const Box& other) { return intersectionOverUnion(box, other) > overlapLimit; })) {
        continue;
      }
      kept.push_back(box);
      selected.insert(selected.end(), {batch, row % classes, index});
    }
  }
  return call.builder.constant(Tensor::fromInts({DType::Int64, {std::ssize(selected) / 3, 3}}, selected));
}

}  // namespace

std::span<const Value> sizingOperands(std::string_view name, std::span<const Value> operands) {
  if (name == "NonZero" || name == "Unique" || name == "NonMaxSuppression") return operands;
  return name == "Compress" ? operands.last(1) : operands.first(0);
}

void addDataDependent(OpTable& table) {
  define(table, {"NonZero", 9, "X"}, nonZero);
  define(table, {"Compress", 9, "input condition", "axis"}, compress);
  define(table, {"Unique", 11, "X", "axis sorted"}, unique);
  define(table,
         {"NonMaxSuppression", 10, "boxes scores max_output_boxes_per_class iou_threshold score_threshold",
          "center_point_box"},
         nonMaxSuppression);
}

}  // namespace tilestep::ops::onnx
