#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/definition.h"
#include "ir/ops/onnx/families.h"

namespace tilestep::ops::onnx {
namespace {

/// How one axis is resized.
struct Stretch {
  std::int64_t axis;
  std::int64_t from;
  std::int64_t to;
  /// `from` times the scale. It is not rounded, so it can differ from `to`.
  double scaled;
  /// The region that tf_crop_and_resize reads, as shares of the axis.
  double regionStart = 0;
  double regionEnd = 1;
};

struct Method {
  std::string mode;
  std::string coordinates;
  std::string rounding;  ///< For the mode "nearest".
};

/// Where on the input's axis element `index` of the result lies.
double sourceOf(const std::string& coordinates, const Stretch& stretch, double index) {
  const double last = stretch.from - 1;
  const auto shrunk = [&](double position) { return position * stretch.from / stretch.scaled; };
  if (coordinates == "asymmetric") return shrunk(index);
  if (coordinates == "tf_half_pixel_for_nn") return shrunk(index + 0.5);
  if (coordinates == "align_corners") return stretch.to == 1 ? 0 : index * last / (stretch.to - 1);
  if (coordinates == "tf_crop_and_resize") {
    const double span = (stretch.regionEnd - stretch.regionStart) * last;
    return stretch.regionStart * last + (stretch.to == 1 ? span / 2 : index * span / (stretch.to - 1));
  }
  if (coordinates == "pytorch_half_pixel" && stretch.to == 1) return 0;
  const double shift = coordinates == "half_pixel_symmetric" ? (stretch.from - shrunk(stretch.to)) / 2 : 0;
  return shift + shrunk(index + 0.5) - 0.5;
}

double nearestTo(const Method& method, const Stretch& stretch, double source) {
  // Scales are float32, so a source that is meant to be a whole or a half number is only so at that precision.
  const double half = std::round(2 * source) / 2;
  if (std::abs(source - half) <= 0x1p-24 * (std::abs(half) + 0.5)) source = half;
  if (method.rounding == "round_prefer_floor") return std::ceil(source - 0.5);
  if (method.rounding == "round_prefer_ceil") return std::floor(source + 0.5);
  const bool up = method.rounding == "ceil" || (method.rounding == "legacy" && stretch.scaled < stretch.from);
  return up ? std::ceil(source) : std::floor(source);
}

/// Keys' cubic convolution kernel.
double cubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

std::int64_t clampedIndex(double position, std::int64_t size) {
  return position > 0 ? static_cast<std::int64_t>(std::min<double>(position, size - 1)) : 0;
}

/// Up to this many neighbours, each is a view of its own, and one vertex adds them up.
constexpr std::int64_t mostSeparateTaps = 4;

template <class T>
std::vector<T> everyNth(const std::vector<T>& items, std::size_t first, std::size_t step) {
  std::vector<T> taken;
  for (std::size_t i = first; i < items.size(); i += step) taken.push_back(items[i]);
  return taken;
}

/// A weighted sum of the neighbours of each source. Antialiasing widens the kernel when the axis shrinks.
Value interpolate(const CompositeCall& call, bool cubic, Value x, const Stretch& stretch,
                  const std::vector<double>& sources) {
  const double width = call.attributes.flag("antialias") ? std::max(stretch.from / stretch.scaled, 1.0) : 1;
  const auto reach = static_cast<std::int64_t>(std::ceil((cubic ? 2 : 1) * width));
  const double a = call.attributes.real("cubic_coeff_a", -0.75);
  const bool excludeOutside = call.attributes.flag("exclude_outside");
  checkTableSize({stretch.to, 2 * reach});
  Ints indices;
  std::vector<double> weights;
  for (const double source : sources) {
    for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double position = std::floor(source) + tap;
      const double distance = std::abs(position - source) / width;
      const bool excluded = excludeOutside && (position < 0 || position >= stretch.from);
      indices.push_back(clampedIndex(position, stretch.from));
      weights.push_back(excluded ? 0 : cubic ? cubicWeight(distance, a) : std::max(1 - distance, 0.0));
    }
    const std::span latest = std::span(weights).last(2 * reach);
    const double sum = std::accumulate(latest.begin(), latest.end(), 0.0);
    for (double& weight : latest) weight /= sum != 0 ? sum : 1;
  }
  if (2 * reach <= mostSeparateTaps) {
    Value sum;
    for (const std::int64_t tap : range(2 * reach)) {
      const Value factors = reals(call.builder, everyNth(weights, tap, 2 * reach), x.dtype());
      const Value term =
          takeKnown(x, everyNth(indices, tap, 2 * reach), stretch.axis) * alongAxis(factors, stretch.axis, x.rank());
      sum = sum ? sum + term : term;
    }
    return sum;
  }
  Shape taps(x.rank() + 1 - stretch.axis, 1);
  taps[0] = stretch.to;
  taps[1] = 2 * reach;
  const Value neighbours = take(x, reshape(integers(call.builder, indices), part(taps, 0, 2)), stretch.axis);
  return reduceSum(neighbours * reshape(reals(call.builder, weights, x.dtype()), taps), {stretch.axis + 1}, false);
}

Value stretched(const CompositeCall& call, const Method& method, Value x, const Stretch& stretch) {
  if (stretch.to == stretch.from && stretch.scaled == stretch.from && stretch.regionStart == 0 &&
      stretch.regionEnd == 1) {
    return x;
  }
  if (stretch.to == 0) return sliceAxis(x, stretch.axis, 0, 0);
  if (stretch.from == 0) throw Error("cannot resize the empty axis {} of {}", stretch.axis, x.type());
  checkTableSize({stretch.to, 4});  // The taps of a cubic, checked before any work is done.
  std::vector<double> sources;
  Ints nearest;
  Ints inside;
  for (std::int64_t index = 0; index < stretch.to; ++index) {
    sources.push_back(sourceOf(method.coordinates, stretch, index));
    nearest.push_back(clampedIndex(nearestTo(method, stretch, sources.back()), stretch.from));
    inside.push_back(sources.back() >= 0 && sources.back() <= stretch.from - 1 ? 1 : 0);
  }
  x = method.mode == "nearest" ? takeKnown(x, nearest, stretch.axis)
                               : interpolate(call, method.mode == "cubic", x, stretch, sources);
  if (method.coordinates != "tf_crop_and_resize") return x;
  // Interpolating along the other axes keeps this value, since their weights add up to 1.
  return select(alongAxis(integers(call.builder, inside, DType::Bool), stretch.axis, x.rank()), x,
                call.attributes.real("extrapolation_value", 0));
}

Value resized(const CompositeCall& call, const Method& method, const std::vector<Stretch>& stretches) {
  const DType dtype = call.input(0).dtype();
  const bool exact = method.mode == "nearest";
  const bool fitsFloat32 = dtype == DType::Float32 || bytesOf(dtype) < 4;
  Value x = exact ? call.input(0) : convert(call.input(0), fitsFloat32 ? DType::Float32 : DType::Float64);
  // Copying needs no wider type, but its gradient sums along one axis after another.
  if (call.builder.context.phase == Phase::Backward) x = widen(x);
  for (const Stretch& stretch : stretches) x = stretched(call, method, x, stretch);
  return convert(exact || isFloat(dtype) ? x : roundToEven(x), dtype);
}

void expectOneEach(std::string_view what, std::size_t found, const Ints& axes) {
  if (found != axes.size()) throw Error("found {} {} for {} axes", found, what, axes.size());
}

std::vector<Stretch> byScales(Value x, const Ints& axes, const std::vector<double>& scales) {
  expectOneEach("scales", scales.size(), axes);
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double scaled = x.dim(axes[i]) * scales[i];
    const bool usable = scales[i] > 0 && scaled <= maxElements;
    if (!usable) throw Error("cannot scale axis {} of {} by {}", axes[i], x.type(), scales[i]);
    // In float32, like the scale: 10 * 0.7f is 7.
    stretches.push_back({axes[i], x.dim(axes[i]), static_cast<std::int64_t>(static_cast<float>(scaled)), scaled});
    if (scaled == std::floor(scaled)) stretches.back().to = static_cast<std::int64_t>(scaled);
  }
  return stretches;
}

std::vector<Stretch> bySizes(const CompositeCall& call, const Ints& axes, const Shape& sizes) {
  expectOneEach("sizes", sizes.size(), axes);
  checkShape(sizes);
  std::vector<Stretch> stretches;
  std::vector<double> scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    stretches.push_back({axes[i], call.input(0).dim(axes[i]), sizes[i], static_cast<double>(sizes[i])});
    scales.push_back(stretches.back().scaled / std::max<std::int64_t>(stretches.back().from, 1));
  }
  const std::string policy = choice(call, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return stretches;
  for (Stretch& stretch : stretches) {
    stretch.scaled = stretch.from * (policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
    stretch.to = std::llround(stretch.scaled);
  }
  return stretches;
}

Value resize(const CompositeCall& call) {
  const Value x = call.input(0);
  const Method method{choice(call, "mode", {"nearest", "linear", "cubic"}),
                      choice(call, "coordinate_transformation_mode",
                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                              "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                      choice(call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
  const Ints axes = normalizeAxes(call.attributes.ints("axes", range(x.rank())), x.rank());
  // Before opset 13 an empty tensor stands for an omitted operand.
  const auto given = [&](std::int64_t operand) { return call.has(operand) ? call.constant(operand) : Tensor(); };
  const Tensor scales = given(2);
  const Tensor sizes = given(3);
  if ((scales.elements() > 0) == (sizes.elements() > 0)) throw Error("it needs either scales or sizes");
  std::vector<Stretch> stretches =
      sizes.elements() > 0 ? bySizes(call, axes, sizes.toInts()) : byScales(x, axes, scales.toDoubles());
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = given(1).toDoubles();
    expectOneEach("pairs of bounds in roi", region.size() / 2, axes);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      stretches[i].regionStart = region[i];
      stretches[i].regionEnd = region[i + axes.size()];
    }
  }
  return resized(call, method, stretches);
}

/// Upsample, and Resize in opset 10.
Value upsample(const CompositeCall& call) {
  const Value x = call.input(0);
  std::vector<double> scales;
  if (call.version() < 7) {
    scales = {1, 1, call.attributes.real("height_scale"), call.attributes.real("width_scale")};
  } else {
    scales = call.version() < 9 ? call.attributes.reals("scales") : call.constant(1).toDoubles();
  }
  return resized(call, {choice(call, "mode", {"nearest", "linear", "bilinear"}), "asymmetric", "legacy"},
                 byScales(x, range(x.rank()), scales));
}

}  // namespace

void addResize(OpTable& table) {
  define(table, {"Upsample", 1, "X", "height_scale mode width_scale"}, upsample);
  define(table, {"Upsample", 7, "X", "mode scales"}, upsample);
  define(table, {"Upsample", 9, "X scales", "mode"}, upsample);
  define(table, {"Resize", 10, "X scales", "mode"}, upsample);
  define(table,
         {"Resize", 11, "X roi scales sizes",
          "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
          "keep_aspect_ratio_policy mode nearest_mode"},
         resize);
}

}  // namespace tilestep::ops::onnx
