#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"
#include "ir/ops/onnx/window.h"

namespace tilestep::ops::onnx {
namespace {

/// One neighbour, along one axis, of points that lie between elements.
struct Tap {
  Value position;  ///< A whole number, as a float.
  Value weight;
};
using Taps = std::vector<Tap>;

Taps nearestTap(Value at) { return {{roundToEven(at), fullLike(at, 1)}}; }

Taps linearTaps(Value at) {
  const Value below = floor(at);
  const Value fraction = at - below;
  return {{below, 1 - fraction}, {below + 1, fraction}};
}

/// Keys' cubic convolution.
Taps cubicTaps(Value at) {
  constexpr double a = -0.75;
  const auto near = [](Value d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  const auto far = [](Value d) { return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a; };
  const Value below = floor(at);
  const Value t = at - below;
  return {{below - 1, far(t + 1)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

/// Reads images [N, spatial..., C] at points [N, ...], which have taps for each spatial axis, and combines the weighted
/// terms of all combinations of taps into [N, ..., C]. Outside the image there are zeros.
Value interpolated(OpKind combiner, Value images, const std::vector<Taps>& taps) {
  const Shape spatial = part(images.shape(), 1, images.rank() - 1);
  Shape counts, points;
  for (const Taps& axis : taps) {
    counts.push_back(std::ssize(axis));
    points = broadcastShapes(points, axis.front().position.shape());
  }
  // One gather reads them all, so that the images are fetched once.
  Values indices;
  Value weights;
  for (const std::int64_t axis : range(std::ssize(taps))) {
    const auto stacked = [&](Value Tap::* member) {
      Values layers;
      for (const Tap& tap : taps[axis]) layers.push_back(broadcastTo(tap.*member, points));
      Shape shape(counts.size() + 2, 1);
      shape.front() = points.front();
      shape[axis + 1] = counts[axis];
      shape.back() = product(part(points, 1));
      return reshape(stack(layers, 1), shape);
    };
    indices.push_back(convert(stacked(&Tap::position), DType::Int32));
    weights = weights ? weights * stacked(&Tap::weight) : stacked(&Tap::weight);
  }
  const Value flat = flatIndices(indices, spatial);
  const Value read = gather(reshape(images, {images.dim(0), product(spatial), images.dim(-1)}),
                            reshape(flat, {flat.dim(0), product(part(flat.shape(), 1))}));
  const Shape terms{points.front(), product(counts), product(part(points, 1))};
  const Value weighted =
      reshape(read, joined(terms, {images.dim(-1)})) * reshape(convert(weights, read.dtype()), joined(terms, {1}));
  return reshape(reduce(combiner, weighted, {1}), joined(points, {images.dim(-1)}));
}

/// Mirrors whole positions about the centres of the outermost elements, or else about their edges.
Value reflected(Value position, std::int64_t size, bool aboutCentres) {
  if (size <= 1) return fullLike(position, 0);
  const std::int64_t period = 2 * (aboutCentres ? size - 1 : size);
  const Value phase = floorMod(position, position.builder().scalar(position.dtype(), period));
  return select(phase < size, phase, (aboutCentres ? period : period - 1) - phase);
}

Value gridSample(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 3);
  const Value grid = widen(inputOfRank(call, 1, x.rank()));
  const std::int64_t rank = x.rank() - 2;
  if (grid.dim(-1) != rank || grid.dim(0) != x.dim(0)) {
    throw Error("the grid {} does not suit {}", grid.type(), x.type());
  }
  const std::string mode = choice(call, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = choice(call, "padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = call.attributes.flag("align_corners");
  std::vector<Taps> taps;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const std::int64_t size = x.dim(axis + 2);
    const Value share = pick(grid, -1, rank - 1 - axis) + 1;
    const Value at = aligned ? share / 2 * (size - 1) : (share * size - 1) / 2;
    taps.push_back(mode == "nearest" ? nearestTap(at) : mode.ends_with("cubic") ? cubicTaps(at) : linearTaps(at));
    for (Tap& tap : taps.back()) {
      if (padding == "border") tap.position = clamp(tap.position, 0, size - 1);
      if (padding == "reflection") tap.position = reflected(tap.position, size, aligned);
    }
  }
  const Value images = moveAxis(isFloat(x.dtype()) ? widen(x) : convert(x, DType::Float64), 1, -1);
  return convert(moveAxis(interpolated(OpKind::Add, images, taps), -1, 1), x.dtype());
}

Value affineGrid(const CompositeCall& call) {
  const Shape size = call.constant(1).toInts();
  checkShape(size);
  if (size.size() < 3) throw Error("size {} must give batch, channels and the spatial sizes", toString(size));
  const Shape spatial = part(size, 2);
  const std::int64_t rank = std::ssize(spatial);
  expectShape("theta", call.input(0), {size[0], rank, rank + 1});
  const Value theta = reshape(widen(call.input(0)), joined(joined({size[0]}, Ints(rank, 1)), {rank, rank + 1}));
  Value grid = pick(theta, -1, rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const std::int64_t count = spatial[axis];
    const Value index = convert(positions(call.builder, {count}, 0), theta.dtype());
    const Value at = call.attributes.flag("align_corners") ? 2 * index / std::max<std::int64_t>(count - 1, 1) - 1
                                                           : (2 * index + 1) / count - 1;
    grid = grid + pick(theta, -1, rank - 1 - axis) * alongAxis(at, axis + 1, rank + 2);
  }
  return convert(grid, call.input(0).dtype());
}

Value deformConv(const CompositeCall& call) {
  const Value x = inputOfLeastRank(call, 0, 3);
  const Value weights = inputOfRank(call, 1, x.rank());
  const Window window = Window::over(call, part(weights.shape(), 2), x.shape());
  const Shape steps = window.stepsOver(part(x.shape(), 2));
  const std::int64_t bundles = positive(call, "offset_group", 1);
  const std::int64_t tapCount = product(window.kernel);
  const std::int64_t images = x.dim(0) * bundles;
  expectShape("offset", call.input(2), joined({x.dim(0), bundles * tapCount * window.rank()}, steps));

  const Shape points = joined(joined({images}, window.kernel), steps);
  const Value offsets = reshape(widen(call.input(2)), {images, tapCount, window.rank(), product(steps)});
  std::vector<Taps> taps;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    const Value regular = positions(call.builder, points, 1 + axis) * window.dilations[axis] +
                          positions(call.builder, points, 1 + window.rank() + axis) * window.strides[axis] -
                          window.low[axis];
    taps.push_back(linearTaps(reshape(pick(offsets, 2, axis), points) + convert(regular, offsets.dtype())));
  }
  const Value bundled =
      reshape(widen(x), joined({images, divideEvenly(x.dim(1), bundles, "channels")}, part(x.shape(), 2)));
  Value columns = interpolated(OpKind::Add, moveAxis(bundled, 1, -1), taps);
  if (call.has(4)) columns = columns * reshape(widen(call.input(4)), joined(points, {1}));

  const std::int64_t groups = positive(call, "group", 1);
  const std::int64_t depth = weights.dim(1) * tapCount;
  const Value filters = reshape(widen(weights), {groups, divideEvenly(weights.dim(0), groups, "filters"), depth});
  const Value y = matmul(filters, reshape(moveAxis(columns, -1, 1), {x.dim(0), groups, depth, product(steps)}));
  return convert(addChannelBias(call, reshape(y, joined({x.dim(0), weights.dim(0)}, steps)), 3), x.dtype());
}

Value roiAlign(const CompositeCall& call) {
  const Value x = inputOfRank(call, 0, 4);
  const bool halfPixel = call.version() >= 16 && choice(call, "coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  // With no sampling_ratio, the size of the regions decides how many samples a bin has.
  const bool adaptive = call.attributes.integer("sampling_ratio", 0) <= 0;
  const Value regions = widen(adaptive ? call.builder.constant(call.constant(1)) : call.input(1));
  const std::int64_t count = inputOfRank(call, 2, 1).dim(0);
  expectShape("rois", regions, {count, 4});
  const double scale = call.attributes.real("spatial_scale", 1);

  // The points are [1, region, bin row, bin column, sample row, sample column].
  const Value image = take(positions(call.builder, {x.dim(0)}, 0), call.input(2), 0, StrayIndex::Refuse);
  std::vector<Taps> taps{nearestTap(alongAxis(convert(image, regions.dtype()), 1, 6))};
  Value sampled = call.builder.scalar(DType::Bool, 1);
  for (const std::int64_t axis : {0, 1}) {
    const auto bound = [&](std::int64_t column) {
      return alongAxis(pick(regions, 1, column), 1, 6) * scale - (halfPixel ? 0.5 : 0);
    };
    const auto steps = [&](std::int64_t size, std::int64_t along) {
      return alongAxis(convert(positions(call.builder, {size}, 0), regions.dtype()), along, 6);
    };
    const std::int64_t bins = positive(call, axis == 0 ? "output_height" : "output_width", 1);
    const Value start = bound(1 - axis);
    const Value length = bound(3 - axis) - start;
    const Value bin = (halfPixel ? length : maximum(length, 1)) / bins;
    const Value samples = adaptive ? unary(OpKind::Ceil, bin) : fullLike(bin, positive(call, "sampling_ratio"));
    std::int64_t most = adaptive ? 1 : positive(call, "sampling_ratio");
    if (adaptive) {
      const std::vector<double> corners = call.constant(1).toDoubles();
      for (std::int64_t region = 0; region < count; ++region) {
        const double needed = (corners[4 * region + 3 - axis] - corners[4 * region + 1 - axis]) * scale / bins + 2;
        if (needed > most) most = static_cast<std::int64_t>(std::min<double>(needed, maxElements));
      }
    }
    const Value sample = steps(most, 4 + axis);
    const Value at = start + steps(bins, 2 + axis) * bin + (sample + 0.5) * bin / maximum(samples, 1);
    const std::int64_t size = x.dim(2 + axis);
    taps.push_back(linearTaps(select((at < -1) | (at > size), -2, clamp(at, 0, size - 1))));
    sampled = sampled & (sample < samples);
  }
  const Value images = unsqueeze(moveAxis(widen(x), 1, -1), 0);
  sampled = unsqueeze(sampled, -1);
  const Value samples = reduceSum(convert(sampled, regions.dtype()), {4, 5}, false);
  Value y;
  if (choice(call, "mode", {"avg", "max"}) == "avg") {
    y = reduceSum(select(sampled, interpolated(OpKind::Add, images, taps), 0), {4, 5}, false) / samples;
  } else {
    // ONNX takes the largest weighted term, not the largest interpolated sample.
    y = reduceMax(select(sampled, interpolated(OpKind::Max, images, taps), -std::numeric_limits<double>::infinity()),
                  {4, 5}, false);
  }
  return convert(moveAxis(pick(select(samples > 0, y, 0), 0, 0), -1, 1), x.dtype());
}

Value maxRoiPool(const CompositeCall& call) {
  const Value regions = widen(inputOfRank(call, 1, 2));
  expectShape("rois", regions, {regions.dim(0), 5});
  const Shape pooled = call.attributes.ints("pooled_shape");
  if (pooled.size() != 2) throw Error("pooled_shape {} must give a height and a width", toString(pooled));
  constexpr double nothing = -std::numeric_limits<double>::infinity();
  Value y = take(inputOfRank(call, 0, 4), convert(pick(regions, 1, 0), DType::Int32), 0, StrayIndex::Refuse);
  for (const std::int64_t axis : {2, 3}) {
    const auto bound = [&](std::int64_t column) {
      const Value scaled = alongAxis(pick(regions, 1, column), 0, 5) * call.attributes.real("spatial_scale", 1);
      return sign(scaled) * floor(abs(scaled) + 0.5);
    };
    const auto steps = [&](std::int64_t size, std::int64_t along) {
      return alongAxis(convert(positions(call.builder, {size}, 0), regions.dtype()), along, 5);
    };
    const Value start = bound(4 - axis);
    const Value width = maximum(bound(6 - axis) - start + 1, 1) / pooled[axis - 2];
    const Value bin = steps(pooled[axis - 2], axis);
    const Value offset = steps(y.dim(axis), axis + 1) - start;
    const Value inBin = (offset >= floor(bin * width)) & (offset < (bin + 1) * width);
    y = reduceMax(select(inBin, unsqueeze(y, axis), nothing), {axis + 1}, false);
  }
  return select(equal(y, nothing), 0, y);
}

}  // namespace

void addSampling(OpTable& table) {
  define(table, {"GridSample", 16, "X grid", "align_corners mode padding_mode"}, gridSample);
  define(table, {"AffineGrid", 20, "theta size", "align_corners"}, affineGrid);
  define(table, {"DeformConv", 19, "X W offset B mask", "dilations group kernel_shape offset_group pads strides"},
         deformConv);
  const std::string bins = "mode output_height output_width sampling_ratio spatial_scale";
  define(table, {"RoiAlign", 10, "X rois batch_indices", bins}, roiAlign);
  define(table, {"RoiAlign", 16, "X rois batch_indices", bins + " coordinate_transformation_mode"}, roiAlign);
  define(table, {"MaxRoiPool", 1, "X rois", "pooled_shape spatial_scale"}, maxRoiPool);
}

}  // namespace tilestep::ops::onnx
